#!/usr/bin/env bash
# Summaries of AMI's meetings: the paper's model by its number of bins, the hybrid variant, and the baselines.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

annotations=  # a local copy of AMI's manual annotations, as a folder or an archive, in place of the download
audio=  # a folder with the meetings' Mix-Headset.wav files; without it, timing alone is used
bins="1 2 4 8 16"  # the numbers of position bins (L) for the paper's model
budgets="0.1 0.2 0.3"  # shares of the speech time
start "$@"

if stage 1 "Import the extractive summaries"; then
  [[ -n $annotations ]] || pyparaling download ami "$downloads/ami"
  pyparaling summarize import-ami --text "${annotations:-$downloads/ami}" "$data" ${audio:+--audio "$audio"}
fi

if stage 2 "Train the paper's model for each L"; then
  needs 1 "$data/train.csv"
  for count in $bins; do
    configured "$conf/fit.conf" pyparaling summarize fit --kind paper --bins "$count" "$data/train.csv" "$exp/paper$count"
  done
fi

if stage 3 "Train the hybrid variant, and score it on held-out meetings"; then
  needs 1 "$data/train.csv"
  configured "$conf/fit.conf" pyparaling summarize fit --kind hybrid --budget 0.2 "$data/train.csv" "$exp/hybrid"
fi

if stage 4 "Summarise the test meetings, and score"; then
  needs 3 "$exp/hybrid"
  for count in $bins; do
    needs 2 "$exp/paper$count"
    summarize.sh --budgets "$budgets" "$exp/paper$count" "$data/test.csv" "$exp/test/paper$count"
  done
  summarize.sh --budgets "$budgets" "$exp/hybrid" "$data/test.csv" "$exp/test/hybrid"
fi
