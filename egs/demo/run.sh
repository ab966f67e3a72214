#!/usr/bin/env bash
# Run every stage offline, on a small synthetic corpus, and then fit and apply a classifier with the shipped model.
# The scores show that the programs work. They say nothing about real speech.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

start "$@"

if stage 1 "Synthesise transcribed speech, and speech in four styles"; then
  prepare_demo.sh --config "$conf/synthesize.conf" "$downloads" "$data"
fi

if stage 2 "Train monophones and triphones, and align"; then
  needs 1 "$data/asr"
  align.sh --conf "$conf" "$data/asr" "$exp/tri"
fi

if stage 3 "Train the hybrid"; then
  needs 2 "$exp/tri"
  pyparaling features "$data/asr" "$exp/feats"
  train_hybrid.sh --conf "$conf" "$data/asr" "$exp/feats" "$exp/tri" "$exp/hybrid_first"
fi

if stage 4 "Realign with the hybrid, and train it further"; then
  needs 3 "$exp/hybrid_first"
  align.sh --conf "$conf" --model "$exp/hybrid_first" "$data/asr" "$exp/hybrid_ali"
  train_hybrid.sh --conf "$conf" --init "$exp/hybrid_first" "$data/asr" "$exp/feats" "$exp/hybrid_ali" "$exp/hybrid"
fi

if stage 5 "Measure phone error rates"; then
  needs 4 "$exp/hybrid"
  decode.sh "$data/asr" "$exp/tri" "$exp/hybrid" "$exp/decode"
fi

if stage 6 "Train the x-vector baselines"; then
  needs 1 "$data/asr"
  train_xvectors.sh --conf "$conf" --front-ends mfcc "$data/asr" "$exp/xvector"
fi

if stage 7 "Extract vectors"; then
  needs 4 "$exp/hybrid"
  needs 6 "$exp/xvector/networks.txt"
  embed.sh --config "$conf/embed.conf" --xvectors "$exp/xvector" "$exp/hybrid" "$data/styles" "$exp/vectors"
fi

if stage 8 "Compare the systems, and write the report"; then
  needs 7 "$exp/vectors/systems.txt"
  study.sh --config "$conf/study.conf" "$data/styles" "$exp/vectors" "$exp/study"
fi

if stage 9 "Fit a classifier with the shipped model"; then
  needs 1 "$data/styles"
  configured "$conf/fit.conf" pyparaling fit "$data/styles" "$exp/classifier"
fi

if stage 10 "Label synthetic clips of two new voices"; then
  needs 1 "$downloads/synthetic/new.csv"
  needs 9 "$exp/classifier"
  pyparaling predict --keep-columns label "$exp/classifier" "$downloads/synthetic/new.csv"
fi
