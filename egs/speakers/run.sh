#!/usr/bin/env bash
# Train an x-vector network on the speakers of several corpora, as xvector-v1 was, and measure its equal error rate.
# Usage: run.sh --common-voice DIR --speechocean DIR [options]
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

librispeech=  # Local copy of LibriSpeech, with the parts and test-clean. Without it, they are downloaded.
parts=train-clean-5,dev-clean  # Parts of LibriSpeech to train on.
common_voice=  # Common Voice, or a part of it, with a folder for each language that holds validated.tsv and clips/.
speechocean=  # Local copy of speechocean762.
noise=  # Folder of recorded noises, for the augmented copies.
rirs=  # Folder of room impulse responses. Without it, rooms are simulated.
start "$@"

if stage 1 "List the clips"; then
  prepare_librispeech.sh --copy "$librispeech" "$parts" "$downloads" "$data/librispeech"
  prepare_librispeech.sh --copy "$librispeech" test-clean "$downloads" "$data/trials"
  python "$recipe/list_clips.py" --librispeech "$data/librispeech" ${common_voice:+--common-voice "$common_voice"} \
    ${speechocean:+--speechocean "$speechocean"} "$data/speakers.csv"
fi

if stage 2 "Train the network, and pack it"; then
  needs 1 "$data/speakers.csv" "$data/trials"
  configured "$conf/xvector.conf" train xvector --trials "$data/trials" ${noise:+--noise "$noise"} \
    ${rirs:+--rirs "$rirs"} "$data/speakers.csv" "$exp/trained"
  pyparaling pack "$exp/trained" "$exp/xvector"
fi
