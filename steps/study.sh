#!/usr/bin/env bash
# Choose among the blocks that embed.sh wrote, without the test speakers; score, compare and report.
# Usage: study.sh [options] DATA VECTORS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

config=  # a file of options for `pyparaling study`
baseline=  # further vectors to test against, such as Kaldi's xvector.scp
regression=false  # true if the labels are numbers on a scale
parse_options "$@"
declare data vectors out
expect_arguments data vectors out

kind=()
[[ $regression == false ]] || kind=(--regression)
mapfile -t systems <"$vectors/systems.txt"
configured "$config" pyparaling study "$data" "${systems[@]/#/"$vectors"/}" "$out" \
  "${kind[@]}" ${baseline:+--baseline "$baseline"}
