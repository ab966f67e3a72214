#!/usr/bin/env bash
# Train six x-vector systems on LibriSpeech, and compare them with a hybrid that was trained on the same speech:
# on EmoDB, and optionally on RAVDESS.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

librispeech=  # Local copy of LibriSpeech, with the parts and test-clean. Without it, they are downloaded.
parts=train-clean-5,dev-clean  # Parts of LibriSpeech to train on.
emodb=  # Local copy of EmoDB. Without it, the corpus is downloaded.
ravdess=  # Also score RAVDESS. Give a local copy, or the word download.
musan=  # Folder of the MUSAN noise corpus. Without it, babble is made from the training speech.
rirs=  # Folder of room impulse responses. Without it, rooms are simulated.
hybrid="hybrid-v1"  # Model to compare with, such as exp/hybrid of egs/emodb.
seeds=1  # Number of seeds of that model, if egs/emodb trained several.
start "$@"
corpora=(emodb ${ravdess:+ravdess})

if stage 1 "Download and prepare the corpora"; then
  prepare_librispeech.sh --copy "$librispeech" "$parts" "$downloads" "$data/asr"
  prepare_librispeech.sh --copy "$librispeech" test-clean "$downloads" "$data/trials"
  prepare_emotions.sh --copy "$emodb" emodb "$downloads" "$data/emodb"
  [[ -z $ravdess ]] || prepare_emotions.sh --copy "$ravdess" ravdess "$downloads" "$data/ravdess"
fi

if stage 2 "Train six x-vector networks, and measure their equal error rates"; then
  needs 1 "$data/asr" "$data/trials"
  train_xvectors.sh --conf "$conf" --trials "$data/trials" --musan "$musan" --rirs "$rirs" "$data/asr" "$exp/xvector"
fi

if stage 3 "Extract vectors"; then
  needs 2 "$exp/xvector/spectrogram_aug"
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    embed.sh --config "$conf/embed.conf" --seeds "$seeds" --xvectors "$exp/xvector" \
      "$hybrid" "$data/$corpus" "$exp/$corpus/vectors"
  done
fi

if stage 4 "Compare the systems, and write the report"; then
  for corpus in "${corpora[@]}"; do
    needs 3 "$exp/$corpus/vectors/systems.txt"
    study.sh --config "$conf/score.conf" "$data/$corpus" "$exp/$corpus/vectors" "$exp/$corpus/study"
  done
fi
