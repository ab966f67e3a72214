#!/usr/bin/env bash
# The study of Vetráb and Gosztolya (2023): BEA trains the hybrid and the x-vectors, and three German corpora
# are scored. A corpus that you do not name is left out.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../../utils/recipe.sh"

bea=  # BEA; without it, the shipped hybrid-v1 serves, with no x-vectors
aibo=  # FAU AIBO
urtic=  # URTIC, the ComParE 2017 Cold package
eat=  # iHEARu-EAT, the ComParE 2015 Eating package
urtic_labels=  # a table of its test labels, with or without speakers
eat_labels=  # a table of its labels, with or without speakers, if lab/ lacks them
eat_speakers=  # a table of its test speakers; without it, they are clustered
lexicon=  # Hungarian pronunciations, in place of G2P
alignments=  # in place of ours: Kaldi's pdf ids, a phone CTM, or a folder of TextGrids
kaldi_xvectors=  # a folder with aibo/xvector.scp and so on, in place of our x-vectors
musan=  # MUSAN; without it, babble comes from BEA
rirs=  # room responses; without them, rooms are simulated
seeds=1  # hybrids to train, to show the spread
start "$@"

corpora=()
for corpus in aibo urtic eat; do
  if [[ -n ${!corpus} ]]; then corpora+=("$corpus"); else echo "No --$corpus: that corpus is left out."; fi
done
[[ -n $bea$aibo$urtic$eat ]] || fail "name at least one corpus, with --bea, --aibo, --urtic or --eat"
model=$exp/hybrid xvectors=$exp/xvector
[[ -n $bea ]] || { echo "No --bea: stages 2 to 5 are left out, and hybrid-v1 serves." && model="hybrid-v1" seeds=1; }
[[ -n $bea && -z $kaldi_xvectors ]] || xvectors=

if stage 1 "Prepare the corpora"; then
  prepare() { [[ -z ${!1} ]] || configured "$conf/prepare_$1.conf" pyparaling prepare "$1" "${!1}" "$data/$1" "${@:2}"; }
  prepare bea
  prepare aibo
  prepare urtic ${urtic_labels:+--labels "$urtic_labels"}
  prepare eat ${eat_labels:+--labels "$eat_labels"} ${eat_speakers:+--speakers "$eat_speakers"}
fi

if stage 2 "Train monophones and triphones on BEA, and align" && [[ -n $bea && -z $alignments ]]; then
  needs 1 "$data/bea"
  align.sh --conf "$conf" --lexicon "$lexicon" "$data/bea" "$exp/tri"
fi

if stage 3 "Train the hybrid" && [[ -n $bea ]]; then
  needs 1 "$data/bea"
  [[ -n $alignments ]] || needs 2 "$exp/tri"
  pyparaling features "$data/bea" "$exp/feats"
  train_hybrid.sh --conf "$conf" --seeds "$seeds" "$data/bea" "$exp/feats" "${alignments:-$exp/tri}" "$model"
fi

if stage 4 "Phone error rates" && [[ -n $bea && -z $alignments ]]; then
  needs 3 "$model"
  decode.sh "$data/bea" "$exp/tri" "$model" "$exp/decode"
fi

if stage 5 "Train six x-vector networks" && [[ -n $xvectors ]]; then
  needs 1 "$data/bea"
  train_xvectors.sh --conf "$conf" --musan "$musan" --rirs "$rirs" "$data/bea" "$xvectors"
fi

if stage 6 "Extract vectors"; then
  [[ -z $bea ]] || needs 3 "$model"
  needs 5 ${xvectors:+"$xvectors/spectrogram_aug"}
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    embed.sh --seeds "$seeds" --xvectors "$xvectors" "$model" "$data/$corpus" "$exp/$corpus/vectors"
  done
fi

if stage 7 "The paper's tables and figures"; then
  for corpus in "${corpora[@]}"; do
    needs 6 "$exp/$corpus/vectors/systems.txt"
    study.sh --config "$conf/$corpus.conf" --baseline "${kaldi_xvectors:+$kaldi_xvectors/$corpus}" \
      "$data/$corpus" "$exp/$corpus/vectors" "$exp/$corpus/study"
  done
fi
