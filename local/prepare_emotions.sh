#!/usr/bin/env bash
# Write manifests for EmoDB or RAVDESS. The corpus is downloaded unless --copy names a local copy.
# Usage: prepare_emotions.sh [options] emodb|ravdess DOWNLOADS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

copy=  # Folder of the corpus, or the word download.
parse_options "$@"
declare corpus downloads out
expect_arguments corpus downloads out

if [[ ${copy:-download} == download ]]; then
  copy=$downloads/$corpus
  pyparaling download "$corpus" "$copy"
fi
pyparaling prepare "$corpus" "$copy" "$out"
