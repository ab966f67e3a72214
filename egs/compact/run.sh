#!/usr/bin/env bash
# A compact network learns wav2vec2's fourth layer, without transcripts; EmoDB, and RAVDESS by option, are scored.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../../utils/recipe.sh"

librispeech=  # a local copy, in place of the download
parts=train-clean-5,dev-clean,test-clean  # of LibriSpeech
speechocean762=  # a local copy, in place of the download
emodb=  # a local copy, in place of the download
ravdess=  # also score RAVDESS: a local copy, or the word download
trials=false  # true also runs the short trainings of conf/trials
start "$@"
corpora=(emodb ${ravdess:+ravdess})
speech=("$data/librispeech" "$data/speechocean762")

if stage 1 "Download and prepare the corpora"; then
  prepare_librispeech.sh --copy "$librispeech" "$parts" "$downloads" "$data/librispeech"
  prepare_speechocean762.sh --copy "$speechocean762" train "$downloads" "$data/speechocean762"
  prepare_emotions.sh --copy "$emodb" emodb "$downloads" "$data/emodb"
  [[ -z $ravdess ]] || prepare_emotions.sh --copy "$ravdess" ravdess "$downloads" "$data/ravdess"
fi

if stage 2 "Have the teacher listen to varied and to plain speech"; then
  needs 1 "${speech[@]}"
  setup.sh hf
  for kind in varied plain; do
    configured "$conf/$kind.conf" pyparaling teach "${speech[@]}" "$exp/lessons/$kind"
  done
fi

if stage 3 "Train the compact network"; then
  needs 2 "$exp"/lessons/{varied,plain}
  configured "$conf/compact.conf" train compact "$exp"/lessons/{varied,plain} "$exp/compact"
fi

if stage 4 "Score its recommended set"; then
  needs 3 "$exp/compact"
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    evaluate.sh --name compact --config "$conf/score.conf" "$exp/compact" "$data/$corpus" "$exp/$corpus/recommended"
  done
fi

if stage 5 "With --trials true: what hours, seeds and varied speech change" && [[ $trials == true ]]; then
  needs 2 "$exp"/lessons/{varied,plain}
  models=()
  for file in "$conf"/trials/*.conf; do
    name=$(basename -- "$file" .conf)
    configured "$conf/trials.conf" configured "$file" train compact "$exp/lessons/${name%%_*}" "$exp/trials/$name"
    models+=(--model "$exp/trials/$name")
  done
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    configured "$conf/score.conf" pyparaling compare "${models[@]}" "$data/$corpus" "$exp/$corpus/trials"
  done
fi
