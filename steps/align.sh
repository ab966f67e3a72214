#!/usr/bin/env bash
# Align transcripts: train monophones, a tree and triphones, unless --model is given.
# Usage: align.sh [options] DATA OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

conf=  # a folder with align.conf, and tags.txt if the transcripts mark non-speech
model=  # align with this GMM or hybrid
lexicon=  # a word and its phones on each line
language=  # for G2P
parse_options "$@"
declare data out
expect_arguments data out

tags=()
[[ ! -f $conf/tags.txt ]] || tags=(--tags "$conf/tags.txt")
configured "$conf/align.conf" pyparaling align "$data" "$out" "${tags[@]}" \
  ${model:+--model "$model"} ${lexicon:+--lexicon "$lexicon"} ${language:+--language "$language"}
