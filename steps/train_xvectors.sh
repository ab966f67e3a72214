#!/usr/bin/env bash
# Train an x-vector network for each front end, with and without augmentation: OUT/mfcc, OUT/mfcc_aug, ...
# Usage: train_xvectors.sh [options] DATA OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

conf=  # Folder with xvector.conf.
front_ends="mfcc fbank spectrogram"  # Input features to train networks on.
trials=  # Data of other speakers, on which to measure the equal error rate.
musan=  # Folder of the MUSAN noise corpus. Without it, babble is made from the training speech.
rirs=  # Folder of room impulse responses. Without it, rooms are simulated.
parse_options "$@"
declare data out
expect_arguments data out

for front_end in $front_ends; do
  command=(train xvector --front-end "$front_end" ${trials:+--trials "$trials"} "$data")
  echo "x-vector: $front_end"
  configured "$conf/xvector.conf" "${command[@]}" "$out/$front_end"
  echo "x-vector: $front_end, augmented"
  configured "$conf/xvector.conf" "${command[@]}" "$out/${front_end}_aug" --augment \
    ${musan:+--musan "$musan"} ${rirs:+--rirs "$rirs"}
done
