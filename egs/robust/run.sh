#!/usr/bin/env bash
# Distil layers 4 and 6 of w2v-BERT into a robust network, without transcripts or labels. The teacher hears clean
# speech, and the student degraded copies of it.
# Usage: run.sh --speech DATA [options]
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

speech=  # Speech of many voices and languages: a folder of audio, a table, a Kaldi data directory or lhotse manifests.
expressive=  # Further speech that is acted or emotional, in any of those forms. Its labels are not used.
cremad=  # Local copy of CREMA-D. The audio of its actors 1001 to 1045 is added, without the labels.
noise=  # Folder of recorded noises for the student, beside synthetic ones.
rirs=  # Folder of room impulse responses for the student, beside simulated ones.
start "$@"
[[ -n $speech ]] || fail "name some speech with --speech; see $0 --help"
sets=(speech_{plain,varied})
[[ -z $expressive ]] || sets+=(expressive_{plain,varied})
[[ -z $cremad ]] || sets+=(acted_{plain,varied})

if stage 1 "Prepare the speech"; then
  pyparaling prepare table --skip-bad "$speech" "$data/speech"
  [[ -z $expressive ]] || pyparaling prepare table --skip-bad "$expressive" "$data/expressive"
  [[ -z $cremad ]] || pyparaling prepare cremad --splits train "$cremad" "$data/acted"
fi

if stage 2 "Run the teacher on the speech, with changed voices and with its own"; then
  setup.sh hf
  for name in "${sets[@]}"; do
    needs 1 "$data/${name%_*}"
    configured "$conf/teacher.conf" configured "$conf/$name.conf" \
      pyparaling teach "$data/${name%_*}" "$exp/lessons/$name"
  done
fi

if stage 3 "Train the robust network"; then
  needs 2 "${sets[@]/#/$exp/lessons/}"
  configured "$conf/robust.conf" train compact ${noise:+--noise "$noise"} ${rirs:+--rirs "$rirs"} \
    "${sets[@]/#/$exp/lessons/}" "$exp/robust"
  printf 'To score it: egs/benchmark/run.sh --models %q --emodb download\n' "$exp/robust,compact-v2"
fi
