#!/usr/bin/env bash
# Repeat the study of Vetráb and Gosztolya (2023): train the hybrid and the x-vectors on BEA, a Hungarian corpus,
# and score them on three German corpora. A corpus that you do not name is left out.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

bea=  # Folder of BEA. Without it, the shipped hybrid-v1 is used, and no x-vectors are trained.
aibo=  # Folder of FAU AIBO.
urtic=  # Folder of URTIC, the ComParE 2017 Cold package.
eat=  # Folder of iHEARu-EAT, the ComParE 2015 Eating package.
urtic_labels=  # Table of URTIC's test labels, with or without speakers.
eat_labels=  # Table of iHEARu-EAT's labels, if its lab/ folder lacks them.
eat_speakers=  # Table of iHEARu-EAT's test speakers. Without it, they are found by clustering.
lexicon=  # Hungarian lexicon. Without it, pronunciations come from eSpeak NG.
alignments=  # Existing alignments of BEA: Kaldi's pdf ids, a phone CTM, or a folder of TextGrids.
kaldi_xvectors=  # Existing x-vectors: a folder with aibo/xvector.scp and so on.
musan=  # Folder of the MUSAN noise corpus. Without it, babble is made from the training speech.
rirs=  # Folder of room impulse responses. Without it, rooms are simulated.
seeds=1  # Number of hybrids to train, each with another random seed.
start "$@"

corpora=()
for corpus in aibo urtic eat; do
  if [[ -n ${!corpus} ]]; then corpora+=("$corpus"); else echo "No --$corpus: that corpus is left out."; fi
done
[[ -n $bea$aibo$urtic$eat ]] || fail "name at least one corpus, with --bea, --aibo, --urtic or --eat"
model=$exp/hybrid xvectors=$exp/xvector
[[ -n $bea ]] || { echo "No --bea: stages 2 to 5 are left out, and hybrid-v1 is used." && model="hybrid-v1" seeds=1; }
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

if stage 4 "Measure phone error rates" && [[ -n $bea && -z $alignments ]]; then
  needs 3 "$model"
  decode.sh "$data/bea" "$exp/tri" "$model" "$exp/decode"
fi

if stage 5 "Train six x-vector networks" && [[ -n $xvectors ]]; then
  needs 1 "$data/bea"
  train_xvectors.sh --conf "$conf" --musan "$musan" --rirs "$rirs" "$data/bea" "$xvectors"
fi

if stage 6 "Extract vectors"; then
  [[ -z $bea ]] || needs 3 "$model"
  needs 5 ${xvectors:+"$xvectors/networks.txt"}
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    embed.sh --config "$conf/embed.conf" --seeds "$seeds" --xvectors "$xvectors" \
      "$model" "$data/$corpus" "$exp/$corpus/vectors"
  done
fi

if stage 7 "Score the systems, and write the paper's tables and figures"; then
  for corpus in "${corpora[@]}"; do
    needs 6 "$exp/$corpus/vectors/systems.txt"
    study.sh --config "$conf/$corpus.conf" --baseline "${kaldi_xvectors:+$kaldi_xvectors/$corpus}" \
      "$data/$corpus" "$exp/$corpus/vectors" "$exp/$corpus/study"
  done
fi
