#!/usr/bin/env bash
# Manifests of parts of LibriSpeech, which are downloaded unless there is a local copy.
# Usage: prepare_librispeech.sh [options] PART,PART DOWNLOADS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

copy=  # a folder that holds the parts
parse_options "$@"
declare parts downloads out
expect_arguments parts downloads out

if [[ -z $copy ]]; then
  copy=$downloads/librispeech
  for part in ${parts//,/ }; do
    pyparaling download "librispeech/$part" "$copy/$part"
  done
fi
pyparaling prepare librispeech --splits "$parts" "$copy" "$out"
