#!/usr/bin/env bash
# Synthesise the demo's speech, and write the manifests of its training corpora: OUT/asr and OUT/styles.
# Usage: prepare_demo.sh [options] DOWNLOADS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

config=  # File of options for `pyparaling synthesize`.
parse_options "$@"
declare downloads out
expect_arguments downloads out

configured "$config" pyparaling synthesize "$downloads/synthetic"
for corpus in asr styles; do
  pyparaling prepare table --synthetic "$downloads/synthetic/$corpus.csv" "$out/$corpus"
done
