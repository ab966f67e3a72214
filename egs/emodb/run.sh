#!/usr/bin/env bash
# Train a hybrid HMM/DNN acoustic model on LibriSpeech. Then score its layers and pooling functions on emotion
# recognition: on EmoDB, and optionally on RAVDESS.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

librispeech=  # Local copy of LibriSpeech. Without it, the corpus is downloaded.
parts=train-clean-5,dev-clean  # Parts of LibriSpeech to train on.
emodb=  # Local copy of EmoDB. Without it, the corpus is downloaded.
ravdess=  # Also score RAVDESS. Give a local copy, or the word download.
seeds=1  # Number of hybrids to train, each with another random seed.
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

if stage 4 "Measure phone error rates"; then
  needs 3 "$exp/hybrid"
  decode.sh "$data/asr" "$exp/tri" "$exp/hybrid" "$exp/decode"
fi

if stage 5 "Score layer 4, pooled by mean, standard deviation and zero ratio"; then
  needs 3 "$exp/hybrid"
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    evaluate.sh --config "$conf/score.conf" "$exp/hybrid" "$data/$corpus" "$exp/$corpus/recommended"
  done
fi

if stage 6 "Extract every layer with every pooling function"; then
  needs 3 "$exp/hybrid"
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    embed.sh --config "$conf/embed.conf" --seeds "$seeds" "$exp/hybrid" "$data/$corpus" "$exp/$corpus/vectors"
  done
fi

if stage 7 "Select among them, score, and write the report"; then
  for corpus in "${corpora[@]}"; do
    needs 6 "$exp/$corpus/vectors/systems.txt"
    study.sh --config "$conf/score.conf" "$data/$corpus" "$exp/$corpus/vectors" "$exp/$corpus/study"
  done
fi
