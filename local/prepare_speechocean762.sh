#!/usr/bin/env bash
# Manifests of splits of speechocean762, which is downloaded unless there is a local copy.
# Usage: prepare_speechocean762.sh [options] SPLIT,SPLIT DOWNLOADS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

copy=  # the folder that holds train, test and WAVE
parse_options "$@"
declare splits downloads out
expect_arguments splits downloads out

if [[ -z $copy ]]; then
  pyparaling download speechocean762 "$downloads/speechocean762"
  copy=$downloads/speechocean762/speechocean762
fi
pyparaling prepare kaldi --splits "$splits" "$copy" "$out"
