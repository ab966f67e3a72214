#!/usr/bin/env bash
# Get a score, a report and a classifier from your own labelled clips. You can copy this folder anywhere, and keep
# your settings in its conf/.
# Usage: run.sh --table DATA [options]
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

table=  # Your labelled clips: a table, a folder of audio, a challenge's package, Kaldi's data or lhotse manifests.
pattern=  # For a folder of audio: how paths give labels and speakers, such as '{label}/{speaker}_*'.
audio_root=  # Folder in which the table's relative paths start. Without it, they start beside the table.
label_column=  # Column that holds the label. In a Kaldi data directory, age means utt2age or spk2age.
regression=false  # Treat the labels as numbers to predict, not as classes.
model=  # Pretrained model; without one, compact-v2. It can be repeated, or list several with commas, to fuse them.
metric=  # What the choices maximise, such as f1 or spearman. Without it, UAR or CCC.
asr_data=  # Your own transcribed speech. A hybrid is trained on it, and replaces --model.
language=  # Language of --asr-data, such as de, for generating pronunciations.
lexicon=  # Pronunciation lexicon for --asr-data.
study=false  # Also try every layer and pooling function.
xvectors=false  # Test the result against x-vectors: those of xvector-v1, or ones that are trained on --asr-data.
kaldi_xvectors=  # Test the result against your own x-vectors: an scp, npz or CSV file.
start "$@"
[[ -n $table ]] || fail "name your labelled clips with --table; see $0 --help"
scoring=$(options_in "$conf"/{score,fit}.conf)
default_model="compact-v2"
[[ ! $scoring =~ --(model|init|vectors)= ]] || default_model=
IFS=, read -ra models <<<"${model:-$default_model}"
[[ ! -e $model ]] || models=("$model")
if [[ -n $asr_data ]]; then
  [[ -z $model ]] || echo "The hybrid of --asr-data replaces --model; to use $model, pass --asr-data ''"
  models=("$exp/hybrid")
fi
systems=() kind=() labels=(--require-labels) baseline=
for own in "${models[@]}"; do systems+=(--model "$own"); done
[[ $regression == false ]] || kind=(--regression)
[[ ! $scoring =~ --(label-column|raters|rater-column)= ]] || labels=() # stage 4 then reads them
[[ $xvectors == false ]] || baseline="xvector-v1"

if stage 1 "Check the data, and write its manifests"; then
  configured "$conf/prepare.conf" pyparaling prepare table "$table" "$data/task" "${labels[@]}" \
    ${pattern:+--pattern "$pattern"} ${audio_root:+--audio-root "$audio_root"} \
    ${label_column:+--label-column "$label_column"}
  [[ -z $asr_data ]] || configured "$conf/prepare_asr.conf" pyparaling prepare table "$asr_data" "$data/asr"
fi

if stage 2 "With --asr-data: train monophones and triphones, and align" && [[ -n $asr_data ]]; then
  needs 1 "$data/asr"
  align.sh --conf "$conf" --language "$language" --lexicon "$lexicon" "$data/asr" "$exp/tri"
fi

if stage 3 "With --asr-data: train the hybrid, and measure its phone error rate" && [[ -n $asr_data ]]; then
  needs 2 "$exp/tri"
  pyparaling features "$data/asr" "$exp/feats"
  train_hybrid.sh --conf "$conf" "$data/asr" "$exp/feats" "$exp/tri" "$exp/hybrid"
  if grep -qF '"held_out": []' "$exp/tri/alignment.json"; then
    echo "No speaker was held out, so there is no phone error rate"
  else
    decode.sh "$data/asr" "$exp/tri" "$exp/hybrid" "$exp/decode"
  fi
fi

if stage 4 "Score on unseen speakers, and save a classifier"; then
  needs 1 "$data/task"
  needs 3 ${asr_data:+"$exp/hybrid"}
  configured "$conf/score.conf" configured "$conf/fit.conf" \
    pyparaling fit "${systems[@]}" "${kind[@]}" ${metric:+--metric "$metric"} "$data/task" "$exp/classifier"
  printf 'To label new audio: pyparaling predict %q FILE\n' "$exp/classifier"
fi

if stage 5 "With --study or x-vectors: try every layer and pooling function, and compare" &&
  [[ $study == true || -n $baseline$kaldi_xvectors ]]; then
  needs 1 "$data/task"
  needs 3 ${asr_data:+"$exp/hybrid"}
  if [[ -n $baseline && -n $asr_data ]]; then
    baseline=$exp/xvector
    train_xvectors.sh --conf "$conf" --front-ends fbank "$data/asr" "$baseline"
  fi
  ((${#models[@]})) || mapfile -t models < <(sed -n 's/^--model=//p' <<<"$scoring")
  first=${models[0]:-compact-v2}
  embed.sh --config "$conf/embed.conf" --name "$(basename -- "$first")" --xvectors "$baseline" \
    --others "$(IFS=, && echo "${models[*]:1}")" "$first" "$data/task" "$exp/vectors"
  study.sh --config "$conf/score.conf" --regression "$regression" --metric "$metric" --baseline "$kaldi_xvectors" \
    "$data/task" "$exp/vectors" "$exp/study"
fi
