#!/usr/bin/env bash
# Summarise once by the model's own decision and once with each budget, and score every summary beside the baselines.
# Usage: summarize.sh [options] MODEL SENTENCES OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

budgets=  # Summary lengths, as shares of the speech or as durations, such as "0.1 5m".
parse_options "$@"
declare model sentences out
expect_arguments model sentences out

read -ra lengths <<<"$budgets"
for budget in model "${lengths[@]}"; do
  echo "$model, --budget $budget"
  pyparaling summarize run --budget "$budget" "$model" "$sentences" "$out/${budget/model/free}"
  pyparaling summarize score "$sentences" "$out/${budget/model/free}"
done
