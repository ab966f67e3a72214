#!/usr/bin/env bash
# Summarise once without a budget and once with each budget, and score every summary beside the baselines.
# Usage: summarize.sh [options] MODEL SENTENCES OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

budgets=  # Summary lengths, as shares of the speech or as durations, such as "0.1 5m".
parse_options "$@"
declare model sentences out
expect_arguments model sentences out

read -ra lengths <<<"$budgets"
for budget in "" "${lengths[@]}"; do
  echo "$model, ${budget:-no} budget"
  pyparaling summarize run ${budget:+--budget "$budget"} "$model" "$sentences" "$out/${budget:-free}"
  pyparaling summarize score "$sentences" "$out/${budget:-free}"
done
