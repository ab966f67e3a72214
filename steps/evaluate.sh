#!/usr/bin/env bash
# Score a network's recommended layers and pooling functions. Only the SVM's C is tuned. The untrained network and
# pooled filter banks are scored too, as controls.
# Usage: evaluate.sh [options] MODEL DATA OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

config=  # File of options for `pyparaling evaluate`.
name=hybrid  # Name of the model's vectors, in OUT and in the report.
parse_options "$@"
declare model data out
expect_arguments model data out

pyparaling embed --model "$model" "$data" "$out/$name"
pyparaling embed --model "untrained:$model" "$data" "$out/untrained"
pyparaling embed --model fbank "$data" "$out/fbank"
configured "$config" pyparaling evaluate "$data" "$out/$name" "$out" --control "$out/untrained" --control "$out/fbank"
