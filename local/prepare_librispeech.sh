#!/usr/bin/env bash
# Write manifests for parts of LibriSpeech. They are downloaded unless --copy names a local copy.
# Usage: prepare_librispeech.sh [options] PART,PART DOWNLOADS OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

copy=  # Folder that holds the parts, such as dev-clean.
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
