#!/usr/bin/env bash
# Score extractors on up to seven corpora: on unseen speakers, under five degradations, and across corpora.
# shellcheck disable=SC2034  # stage 1 reads each corpus's option by its name
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

models=compact-v3,compact-v2,compact-v1  # The extractors to score, separated by commas.
emodb=  # Local copy of EmoDB, or the word download.
ravdess=  # Local copy of RAVDESS, or the word download.
cremad=  # Local copy of CREMA-D.
emovo=  # Local copy of EMOVO.
turevdb=  # Local copy of TurEV-DB.
voiced=  # Local copy of VOICED, or the word download.
speechocean762=  # Local copy of speechocean762, or the word download.
fuse=false  # Also score the fusion of the models.
noise=  # Folder of recorded noises to test with. Without it, the noise is synthetic.
rirs=  # Folder of room impulse responses to test with, as a sixth degradation.
emobox=  # Local copy of EmoBox's repository. With it, the models are also scored on its folds.
start "$@"

if stage 1 "Prepare the corpora"; then
  for corpus in emodb ravdess cremad emovo turevdb voiced speechocean762; do
    copy=${!corpus}
    if [[ $copy == download ]]; then
      copy=$downloads/$corpus
      pyparaling download "$corpus" "$copy"
      [[ $corpus != speechocean762 ]] || copy+=/speechocean762
    fi
    if [[ -z $copy ]]; then
      continue
    elif [[ $corpus == speechocean762 ]]; then
      pyparaling prepare kaldi --splits train,test --label-column gender "$copy" "$data/speechocean762_sex"
      pyparaling prepare kaldi --splits train,test --label-column age "$copy" "$data/speechocean762_age"
    else
      pyparaling prepare "$corpus" "$copy" "$data/$corpus"
    fi
  done
fi

if stage 2 "Score the models on the prepared corpora"; then
  corpora=() options=()
  for corpus in emodb ravdess cremad emovo turevdb voiced speechocean762_{sex,age}; do
    if [[ -d $data/$corpus ]]; then
      needs 1 "$data/$corpus"
      corpora+=("$data/$corpus")
      [[ $corpus != *_age ]] || options+=(--regression "$corpus")
    elif [[ $corpus != *_age ]]; then
      echo "No --${corpus%_*}: that corpus is left out"
    fi
  done
  ((${#corpora[@]})) || fail "no corpus is prepared; name one, such as --emodb download, and start at stage 1"
  IFS=, read -ra names <<<"$models"
  for model in "${names[@]}"; do
    options+=(--model "$model")
  done
  [[ $fuse == false ]] || options+=(--fuse)
  [[ ,$models != *,hf:* && ,$models != *,whisper:* ]] || setup.sh hf
  [[ ,$models != *,opensmile:* ]] || setup.sh opensmile
  configured "$conf/benchmark.conf" pyparaling benchmark "${options[@]}" ${noise:+--noise "$noise"} \
    ${rirs:+--rirs "$rirs"} ${emobox:+--emobox "$emobox"} "${corpora[@]}" "$exp/benchmark"
fi
