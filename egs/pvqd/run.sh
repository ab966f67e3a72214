#!/usr/bin/env bash
# Predict clinicians' ratings of severity, breathiness and roughness, on the Perceptual Voice Qualities Database.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

pvqd=  # Folder that holds the recordings and the spreadsheets, from https://doi.org/10.17632/9dz247gnyb.4.
opensmile=false  # Also score openSMILE's eGeMAPS. This needs the opensmile extra, which is for non-commercial use.
start "$@"
table=$data/ratings.csv

if stage 1 "List the ratings, with a row for each"; then
  [[ -d $pvqd ]] || fail "download and unpack https://doi.org/10.17632/9dz247gnyb.4, and name its folder with --pvqd"
  python "$recipe/list_ratings.py" "$pvqd" "$table"
fi

if stage 2 "Extract the network's vectors, and the baselines' features"; then
  needs 1 "$table"
  pyparaling embed --rater-column rater "$table" "$exp/vectors/network"
  pyparaling embed --rater-column rater --model praat "$table" "$exp/vectors/praat"
  [[ $opensmile == false ]] ||
    pyparaling embed --rater-column rater --model opensmile:eGeMAPSv02 "$table" "$exp/vectors/opensmile"
fi

systems=("$exp/vectors/network" --baseline "$exp/vectors/praat")
[[ $opensmile == false ]] || systems+=(--baseline "$exp/vectors/opensmile")

if stage 3 "Score on unseen speakers, against the clinicians and against age"; then
  needs 2 "$exp/vectors"
  configured "$conf/score.conf" pyparaling evaluate --by age "$table" "${systems[@]}" "$exp/speakers"
fi

if stage 4 "Score on unseen sites"; then
  needs 2 "$exp/vectors"
  configured "$conf/score.conf" pyparaling evaluate --fold-column site --no-audit "$table" "${systems[@]}" "$exp/sites"
fi

if stage 5 "Gather the scores"; then
  needs 3 "$exp/speakers"
  needs 4 "$exp/sites"
  python "$recipe/summarise.py" "$exp/speakers" "$exp/sites" | tee "$exp/RESULTS.md"
fi
