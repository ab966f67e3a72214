#!/usr/bin/env bash
# Train the hybrid network into OUT. Networks with further random seeds go into OUT_seed1 and so on.
# Usage: train_hybrid.sh [options] DATA FEATURES ALIGNMENTS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

conf=  # Folder with hybrid.conf.
seeds=1  # Number of hybrids to train, each with another random seed.
init=  # Start from the weights of this hybrid.
parse_options "$@"
declare data features alignments out
expect_arguments data features alignments out
[[ $seeds =~ ^[1-9][0-9]*$ ]] || fail "--seeds needs a whole number from 1, not '$seeds'"

for ((seed = 0; seed < seeds; seed++)); do
  suffix=
  ((seed == 0)) || suffix=_seed$seed
  configured "$conf/hybrid.conf" train hybrid --seed "$seed" --features "$features" ${init:+--init "$init"} \
    "$data" "$alignments" "$out$suffix"
done
