#!/usr/bin/env bash
# The paper's study on patients: detect voice disorders from one German sentence of the Saarbrücken Voice Database.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

svd=  # Local copy of the audio, with files such as 1-phrase.nsp or .wav at any depth. Without it, it is downloaded.
sessions=  # Local copy of the table of sessions, voice_data.csv. Without it, the table is downloaded.
opensmile=false  # Also score openSMILE's eGeMAPS. This needs the opensmile extra, which is for non-commercial use.
start "$@"
models=(compact-v2 praat)
[[ $opensmile == false ]] || models+=(opensmile:eGeMAPSv02)

if stage 1 "Download the corpus, and pair patients with healthy speakers of their sex and age"; then
  python "$recipe/prepare.py" ${svd:+--svd "$svd"} ${sessions:+--sessions "$sessions"} "$downloads/svd" "$data"
fi

if stage 2 "Extract vectors"; then
  needs 1 "$data/paired.csv" "$data/unpaired.csv"
  embed.sh --config "$conf/embed.conf" --controls false --xvectors xvector-v1 hybrid-v1 "$data/paired.csv" "$exp/layers"
  for model in "${models[@]}"; do
    pyparaling embed --model "$model" "$data/paired.csv" "$exp/vectors/${model%:*}"
  done
  pyparaling embed --model compact-v2 "$data/unpaired.csv" "$exp/vectors/unpaired"
fi

if stage 3 "Compare the hybrid with x-vectors, without and with their frame layers"; then
  needs 2 "$exp/layers/systems.txt"
  study.sh --config "$conf/score.conf" "$data/paired.csv" "$exp/layers" "$exp/study"
fi

if stage 4 "Score the compact network and the named features in the same folds"; then
  for name in "${models[@]%:*}"; do
    needs 2 "$exp/vectors/$name"
    configured "$conf/score.conf" pyparaling evaluate "$data/paired.csv" "$exp/vectors/$name" "$exp/$name"
  done
fi

if stage 5 "Audit the unpaired corpus"; then
  needs 2 "$exp/vectors/unpaired"
  configured "$conf/score.conf" pyparaling evaluate "$data/unpaired.csv" "$exp/vectors/unpaired" "$exp/unpaired"
fi

if stage 6 "Gather the scores"; then
  needs 3 "$exp/study/results.json"
  needs 4 "$exp/compact-v2/results.json"
  needs 5 "$exp/unpaired/results.json"
  python "$recipe/summarise.py" "$exp" "${models[@]%:*}" | tee "$exp/RESULTS.md"
fi
