#!/usr/bin/env bash
# Train an x-vector network for each front end, with and without augmentation: OUT/mfcc, OUT/mfcc_aug, ...
# Usage: train_xvectors.sh [options] DATA OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

conf=  # Folder with xvector.conf.
front_ends="mfcc fbank spectrogram"  # Input features to train networks on.
augment=true  # Also train each of them with augmentation.
seeds=1  # Number of networks of each kind. Further ones go into OUT/mfcc_seed1 and so on.
trials=  # Data of other speakers, on which to measure the equal error rate.
musan=  # Folder of the MUSAN noise corpus. Without it, babble is made from the training speech.
rirs=  # Folder of room impulse responses. Without it, rooms are simulated.
parse_options "$@"
declare data out
expect_arguments data out
[[ $seeds =~ ^[1-9][0-9]*$ ]] || fail "--seeds needs a whole number from 1, not '$seeds'"

networks=()
train_seeds() {
  local name=$1 seed suffix=
  shift
  for ((seed = 0; seed < seeds; seed++)); do
    ((seed == 0)) || suffix=_seed$seed
    echo "x-vector: $name$suffix"
    networks+=("$name$suffix")
    configured "$conf/xvector.conf" train xvector --seed "$seed" ${trials:+--trials "$trials"} "$@" "$data" "$out/$name$suffix"
  done
}

for front_end in $front_ends; do
  train_seeds "$front_end" --front-end "$front_end"
  [[ $augment == false ]] || train_seeds "${front_end}_aug" --front-end "$front_end" --augment \
    ${musan:+--musan "$musan"} ${rirs:+--rirs "$rirs"}
done
# embed.sh reads this list, so that networks left by a run with other options stay out of the study.
printf '%s\n' "${networks[@]}" >"$out/networks.txt"
