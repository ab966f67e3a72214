#!/usr/bin/env bash
# Lay out CREMA-D as the package of a ComParE challenge, to rehearse an entry. OUT/package names no speakers, and hides
# its test labels. OUT/test_labels.csv has both, as they would be released afterwards.
# Usage: cremad_as_challenge.sh CREMAD OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

parse_options "$@"
declare cremad out
expect_arguments cremad out

mapfile -t files < <(find -L "$(realpath -- "$cremad")" -name '1[0-9][0-9][0-9]_*.wav' -printf '%f\t%p\n' | LC_ALL=C sort | cut -f2)
((${#files[@]})) || fail "$cremad: holds no clips of CREMA-D, such as 1001_DFA_ANG_XX.wav"
[[ ! -e $out ]] || fail "$out: exists already; name a new folder"
mkdir -p -- "$out"/package/{wav,lab}
declare -A count=()
for split in train devel test; do
  echo filename,label >"$out/package/lab/$split.csv"
done
echo filename,label,speaker >"$out/test_labels.csv"

for file in "${files[@]}"; do
  IFS=_ read -r actor _ emotion _ <<<"${file##*/}"
  # The shipped networks have heard the actors up to 1045, so those only train.
  if ((actor <= 1045)); then split=train; elif ((actor <= 1068)); then split=devel; else split="test"; fi
  printf -v name '%s_%04d.wav' "$split" $((++count[$split]))
  ln -s -- "$file" "$out/package/wav/$name"
  if [[ $split == test ]]; then
    echo "$name,$emotion,$actor" >>"$out/test_labels.csv"
    emotion='?'
  fi
  echo "$name,$emotion" >>"$out/package/lab/$split.csv"
done
