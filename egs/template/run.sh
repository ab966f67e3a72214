#!/usr/bin/env bash
# Your own corpus: a score, a report and a classifier from a label table. Copy this folder within egs/ to keep
# settings of your own in conf/. Usage: run.sh --table TABLE [options]
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../../utils/recipe.sh"

table=  # your labelled clips: a table, a Kaldi data directory or lhotse manifests
label_column=  # which column, utt2* or spk2* file holds the label
regression=false  # true if the labels are numbers on a scale
model="compact-v1"  # the extractor, without --asr-data
asr_data=  # your own transcribed speech, to train a hybrid on
language=  # of --asr-data, such as de
lexicon=  # for --asr-data, in place of G2P
study=false  # true also tries every layer and aggregation
start "$@"
[[ -n $table ]] || fail "name your labelled clips with --table; see $0 --help"
[[ -z $asr_data ]] || model=$exp/hybrid
kind=()
[[ $regression == false ]] || kind=(--regression)

if stage 1 "Check the data, and write its manifests"; then
  configured "$conf/prepare.conf" pyparaling prepare table "$table" "$data/task" ${label_column:+--label-column "$label_column"}
  [[ -z $asr_data ]] || configured "$conf/prepare_asr.conf" pyparaling prepare table "$asr_data" "$data/asr"
fi

if stage 2 "With --asr-data: train monophones and triphones, and align" && [[ -n $asr_data ]]; then
  needs 1 "$data/asr"
  align.sh --conf "$conf" --language "$language" --lexicon "$lexicon" "$data/asr" "$exp/tri"
fi

if stage 3 "With --asr-data: train the hybrid" && [[ -n $asr_data ]]; then
  needs 2 "$exp/tri"
  pyparaling features "$data/asr" "$exp/feats"
  train_hybrid.sh --conf "$conf" "$data/asr" "$exp/feats" "$exp/tri" "$model"
fi

if stage 4 "Score, and save a classifier"; then
  needs 1 "$data/task"
  needs 3 ${asr_data:+"$model"}
  configured "$conf/score.conf" pyparaling fit --model "$model" "${kind[@]}" "$data/task" "$exp/classifier"
  printf 'To label new audio: pyparaling predict %q FILE\n' "$exp/classifier"
fi

if stage 5 "With --study true: try every layer and aggregation" && [[ $study == true ]]; then
  needs 1 "$data/task"
  needs 3 ${asr_data:+"$model"}
  embed.sh --name network "$model" "$data/task" "$exp/vectors"
  study.sh --config "$conf/score.conf" --regression "$regression" "$data/task" "$exp/vectors" "$exp/study"
fi
