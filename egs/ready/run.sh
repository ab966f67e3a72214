#!/usr/bin/env bash
# Train the ready classifiers emotion-v1, arousal-v1, sex-v1 and emotion-large-v1, and check them on unseen corpora.
# Usage: run.sh --cremad DIR --emodb DIR --resd DIR --common-voice DIR [options]
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

cremad=  # Local copy of CREMA-D.
emodb=  # Local copy of EmoDB.
resd=  # Local copy of RESD: its audio, and its CSV files with the columns name and emotion.
common_voice=  # Common Voice, or a part of it, with a folder for each language that holds validated.tsv and clips/.
ravdess=  # Local copy of RAVDESS, to check on.
emovo=  # Local copy of EMOVO, to check on.
turevdb=  # Local copy of TurEV-DB, to check on.
banglaser=  # Local copy of BanglaSER, to check enrolment on.
librispeech=  # Local copy of LibriSpeech. train-clean-5 sets how seldom read speech is angry, and dev-clean checks it.
large=true  # Also train emotion-large-v1, which downloads w2v-BERT.
start "$@"
sizes=(compact)
samples=(compact)
[[ $large == false ]] || sizes+=(large) samples+=(speakers)

if stage 1 "List the clips"; then
  [[ $cremad && $emodb && $resd && $common_voice ]] || fail "name the four training corpora; see $0 --help"
  python "$recipe/list_clips.py" --cremad "$cremad" --emodb "$emodb" --resd "$resd" --common-voice "$common_voice" \
    ${ravdess:+--ravdess "$ravdess"} ${emovo:+--emovo "$emovo"} ${turevdb:+--turevdb "$turevdb"} \
    ${banglaser:+--banglaser "$banglaser"} ${librispeech:+--librispeech "$librispeech"} "$data"
fi

if stage 2 "Extract the vectors"; then
  [[ $large == false ]] || setup.sh hf
  for size in "${sizes[@]}"; do
    needs 1 "$data/$size.csv"
    configured "$conf/$size.conf" pyparaling embed "$data/$size.csv" "$exp/vectors/$size"
  done
fi

if stage 3 "Train the classifiers"; then
  for size in "${sizes[@]}"; do
    needs 2 "$exp/vectors/$size"
    python "$recipe/train.py" "$data/$size.csv" "$exp/vectors/$size" "$exp/ready"
  done
fi

if stage 4 "Check them on the corpora that they have not seen"; then
  for size in "${sizes[@]}"; do
    needs 3 "$exp/ready"
    python "$recipe/check.py" "$data/$size.csv" "$exp/vectors/$size" "$exp/ready" | tee "$exp/checks_$size.md"
  done
fi

if stage 5 "Choose how calm speech is enrolled, on the training corpora"; then
  needs 3 "$exp/ready"
  more=()
  if [[ $large != false ]]; then
    configured "$conf/large.conf" pyparaling embed "$data/speakers.csv" "$exp/vectors/speakers"
    more=(--large "$data/speakers.csv" "$exp/vectors/speakers")
  fi
  python "$recipe/enrol.py" "${more[@]}" "$data/compact.csv" "$exp/vectors/compact" "$exp/ready" | tee "$exp/choices.md"
fi

if stage 6 "Check enrolment on the corpora that they have not seen"; then
  for sample in "${samples[@]}"; do
    needs 5 "$exp/choices.md"
    python "$recipe/check_enrolment.py" "$data/$sample.csv" "$exp/vectors/$sample" "$exp/ready" |
      tee "$exp/enrolment_$sample.md"
  done
fi
