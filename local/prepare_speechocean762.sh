#!/usr/bin/env bash
# Write manifests for splits of speechocean762. It is downloaded unless --copy names a local copy.
# Usage: prepare_speechocean762.sh [options] SPLIT,SPLIT DOWNLOADS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

copy=  # Folder that holds train, test and WAVE.
parse_options "$@"
declare splits downloads out
expect_arguments splits downloads out

if [[ -z $copy ]]; then
  pyparaling download speechocean762 "$downloads/speechocean762"
  copy=$downloads/speechocean762/speechocean762
fi
pyparaling prepare kaldi --splits "$splits" "$copy" "$out"
