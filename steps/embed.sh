#!/usr/bin/env bash
# Extract vectors from every layer of MODEL with every pooling function. Do the same for the untrained network, and
# extract pooled filter banks. X-vector networks are pooled in the same ways, beside their x-vector.
# Each system gets a folder under OUT.
# Usage: embed.sh [options] MODEL DATA OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

config=  # File of options for `pyparaling embed`, such as --pool=mean,std to try fewer pooling functions.
name=hybrid  # Name of the model's vectors, in OUT and in the report.
seeds=1  # Number of trained networks. Further ones are read from MODEL_seed1 and so on.
others=  # Further models, separated by commas. They get no untrained network of their own.
xvectors=  # An x-vector network, such as xvector-v1, or the output folder of train_xvectors.sh.
controls=true  # Also extract the untrained networks and the pooled filter banks.
parse_options "$@"
declare model data out
expect_arguments model data out

systems=()
embed() {
  systems+=("$1")
  configured "$config" pyparaling embed --model "$2" --layers all --pool all "$data" "$out/$1"
}

embed "$name" "$model"
for ((seed = 1; seed < seeds; seed++)); do
  embed "${name}_seed$seed" "${model}_seed$seed"
done
IFS=, read -ra models <<<"$others"
for other in "${models[@]}"; do
  own=$(basename -- "$other")
  [[ " ${systems[*]} " != *" $own "* ]] || own+=_${#systems[@]}
  embed "$own" "$other"
done
if [[ -f $xvectors/networks.txt ]]; then
  mapfile -t networks <"$xvectors/networks.txt"
  for network in "${networks[@]}"; do
    embed "xvector_$network" "$xvectors/$network"
  done
  xvectors=$xvectors/${networks[0]}
elif [[ -n $xvectors ]]; then
  embed "$(basename -- "$xvectors")" "$xvectors"
fi
if [[ $controls == true ]]; then
  embed untrained "untrained:$model"
  systems+=(fbank)
  pyparaling embed --model fbank "$data" "$out/fbank"
  [[ -z $xvectors ]] || embed untrained_xvector "untrained:$xvectors"
fi
# The study reads this list, so that folders left by a run with other options stay out of it.
printf '%s\n' "${systems[@]}" | awk '!listed[$0]++' >"$out/systems.txt"
