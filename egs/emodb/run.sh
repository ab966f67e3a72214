#!/usr/bin/env bash
# LibriSpeech trains the hybrid; EmoDB, and RAVDESS by option, are scored by layer and aggregation.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../../utils/recipe.sh"

librispeech=  # a local copy, in place of the download
parts=train-clean-5,dev-clean  # of LibriSpeech
emodb=  # a local copy, in place of the download
ravdess=  # also score RAVDESS: a local copy, or the word download
seeds=1  # hybrids to train, to show the spread
start "$@"
corpora=(emodb ${ravdess:+ravdess})

if stage 1 "Download and prepare the corpora"; then
  prepare_librispeech.sh --copy "$librispeech" "$parts" "$downloads" "$data/asr"
  prepare_emotions.sh --copy "$emodb" emodb "$downloads" "$data/emodb"
  [[ -z $ravdess ]] || prepare_emotions.sh --copy "$ravdess" ravdess "$downloads" "$data/ravdess"
fi

if stage 2 "Train monophones and triphones, and align"; then
  needs 1 "$data/asr"
  align.sh --conf "$conf" "$data/asr" "$exp/tri"
fi

if stage 3 "Train the hybrid"; then
  needs 2 "$exp/tri"
  pyparaling features "$data/asr" "$exp/feats"
  train_hybrid.sh --conf "$conf" --seeds "$seeds" "$data/asr" "$exp/feats" "$exp/tri" "$exp/hybrid"
fi

if stage 4 "Phone error rates"; then
  needs 3 "$exp/hybrid"
  decode.sh "$data/asr" "$exp/tri" "$exp/hybrid" "$exp/decode"
fi

if stage 5 "Score layer 4 with mean, std and zero ratio"; then
  needs 3 "$exp/hybrid"
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    evaluate.sh --config "$conf/score.conf" "$exp/hybrid" "$data/$corpus" "$exp/$corpus/recommended"
  done
fi

if stage 6 "Extract every layer and aggregation"; then
  needs 3 "$exp/hybrid"
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    embed.sh --seeds "$seeds" "$exp/hybrid" "$data/$corpus" "$exp/$corpus/vectors"
  done
fi

if stage 7 "Study them, and write the report"; then
  for corpus in "${corpora[@]}"; do
    needs 6 "$exp/$corpus/vectors/systems.txt"
    study.sh --config "$conf/score.conf" "$data/$corpus" "$exp/$corpus/vectors" "$exp/$corpus/study"
  done
fi
