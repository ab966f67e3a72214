#!/usr/bin/env bash
# Distil the fourth layer of wav2vec2 into a compact network, without transcripts. Then score its vectors on
# emotion recognition: on EmoDB, and optionally on RAVDESS.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../../utils/recipe.sh"

librispeech=  # Local copy of LibriSpeech. Without it, the corpus is downloaded.
parts=train-clean-5,dev-clean,test-clean  # Parts of LibriSpeech to train on.
speechocean762=  # Local copy of speechocean762. Without it, the corpus is downloaded.
emodb=  # Local copy of EmoDB. Without it, the corpus is downloaded.
ravdess=  # Also score RAVDESS. Give a local copy, or the word download.
trials=false  # Also run the short training experiments in conf/trials.
start "$@"
corpora=(emodb ${ravdess:+ravdess})
speech=("$data/librispeech" "$data/speechocean762")

if stage 1 "Download and prepare the corpora"; then
  prepare_librispeech.sh --copy "$librispeech" "$parts" "$downloads" "$data/librispeech"
  prepare_speechocean762.sh --copy "$speechocean762" train "$downloads" "$data/speechocean762"
  prepare_emotions.sh --copy "$emodb" emodb "$downloads" "$data/emodb"
  [[ -z $ravdess ]] || prepare_emotions.sh --copy "$ravdess" ravdess "$downloads" "$data/ravdess"
fi

if stage 2 "Make distillation data from augmented and from clean speech"; then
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

if stage 4 "Score the recommended layers"; then
  needs 3 "$exp/compact"
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    evaluate.sh --name compact --config "$conf/score.conf" "$exp/compact" "$data/$corpus" "$exp/$corpus/recommended"
  done
fi

if stage 5 "With --trials: compare amounts of data, seeds and augmentation" && [[ $trials == true ]]; then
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
