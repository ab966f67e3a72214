#!/usr/bin/env bash
# Extract vectors from every layer of MODEL with every pooling function. Do the same for the untrained network, and
# extract pooled filter banks and any x-vectors. Each system gets a folder under OUT.
# Usage: embed.sh [options] MODEL DATA OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

name=hybrid  # Name of the model's vectors, in OUT and in the report.
seeds=1  # Number of trained networks. Further ones are read from MODEL_seed1 and so on.
xvectors=  # Output folder of train_xvectors.sh.
parse_options "$@"
declare model data out
expect_arguments model data out

systems=()
embed() {
  systems+=("$1")
  pyparaling embed --model "$2" "$data" "$out/$1" "${@:3}"
}

embed "$name" "$model" --layers all --pool all
for ((seed = 1; seed < seeds; seed++)); do
  embed "${name}_seed$seed" "${model}_seed$seed" --layers all --pool all
done
embed untrained "untrained:$model" --layers all --pool all
embed fbank fbank
for network in ${xvectors:+"$xvectors"/*/}; do
  embed "xvector_$(basename -- "$network")" "$network"
done
# The study reads this list, so that folders left by a run with other options stay out of it.
printf '%s\n' "${systems[@]}" >"$out/systems.txt"
