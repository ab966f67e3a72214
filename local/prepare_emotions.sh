#!/usr/bin/env bash
# Manifests of EmoDB or RAVDESS, which is downloaded unless there is a local copy.
# Usage: prepare_emotions.sh [options] emodb|ravdess DOWNLOADS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

copy=  # the corpus's folder, or the word download
parse_options "$@"
declare corpus downloads out
expect_arguments corpus downloads out

if [[ ${copy:-download} == download ]]; then
  copy=$downloads/$corpus
  pyparaling download "$corpus" "$copy"
fi
pyparaling prepare "$corpus" "$copy" "$out"
