#!/usr/bin/env bash
# A clinical study: detect voice disorders from one sustained vowel, on the open VOICED corpus.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

voiced=  # Local copy of VOICED. Without it, the corpus is downloaded.
opensmile=false  # Also score openSMILE's eGeMAPS. This needs the opensmile extra, which is for non-commercial use.
start "$@"

if stage 1 "Download the corpus, and convert it"; then
  if [[ -z $voiced ]]; then
    voiced=$downloads/voiced
    pyparaling download voiced "$voiced"
  fi
  pyparaling prepare voiced "$voiced" "$data/voiced"
fi

if stage 2 "Score on unseen speakers, by sex and age, and save a classifier"; then
  needs 1 "$data/voiced"
  configured "$conf/fit.conf" pyparaling fit "$data/voiced" "$exp/classifier"
fi

if stage 3 "With --opensmile: compare with eGeMAPS" && [[ $opensmile == true ]]; then
  needs 1 "$data/voiced"
  configured "$conf/compare.conf" pyparaling compare --model compact-v2 --model opensmile:eGeMAPSv02 \
    "$data/voiced" "$exp/compare"
fi
