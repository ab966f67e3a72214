#!/usr/bin/env bash
# Align transcripts with their audio. Without --model, train a monophone and then a triphone GMM on DATA first.
# Usage: align.sh [options] DATA OUT
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../utils/options.sh"

conf=  # Folder with align.conf, and with tags.txt if the transcripts mark non-speech events.
model=  # Align with this trained GMM or hybrid.
lexicon=  # Pronunciation lexicon: a word and its phones on each line.
language=  # Language for grapheme-to-phoneme conversion, such as de.
parse_options "$@"
declare data out
expect_arguments data out

tags=()
uses "$conf/tags.txt"
[[ ! -f $conf/tags.txt ]] || tags=(--tags "$conf/tags.txt")
configured "$conf/align.conf" pyparaling align "$data" "$out" "${tags[@]}" \
  ${model:+--model "$model"} ${lexicon:+--lexicon "$lexicon"} ${language:+--language "$language"}
