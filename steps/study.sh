#!/usr/bin/env bash
# Select layers and pooling functions among the vectors that embed.sh wrote, without using the test speakers.
# Then score and compare the systems, and write the report.
# Usage: study.sh [options] DATA VECTORS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

config=  # File of options for `pyparaling study`.
baseline=  # Further vectors to compare with, such as Kaldi's xvector.scp.
regression=false  # Treat the labels as numbers to predict, not as classes.
metric=  # What the choices maximise, such as f1.
parse_options "$@"
declare data vectors out
expect_arguments data vectors out

kind=()
[[ $regression == false ]] || kind=(--regression)
mapfile -t systems <"$vectors/systems.txt"
configured "$config" pyparaling study "$data" "${systems[@]/#/"$vectors"/}" "$out" \
  "${kind[@]}" ${metric:+--metric "$metric"} ${baseline:+--baseline "$baseline"}
