#!/usr/bin/env bash
# Train hybrids and x-vector networks on the same clips of LibriSpeech, and compare them: on EmoDB, and optionally on
# RAVDESS. Compare hybrid-v1 with xvector-v1 too.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/path.sh"
# shellcheck source=utils/recipe.sh
source "$PYPARALING_ROOT/utils/recipe.sh"

librispeech=  # Local copy of LibriSpeech, with the parts and test-clean. Without it, they are downloaded.
parts=train-clean-5,dev-clean  # Parts of LibriSpeech to train on.
emodb=  # Local copy of EmoDB. Without it, the corpus is downloaded.
ravdess=  # Also score RAVDESS. Give a local copy, or the word download.
seeds=1  # Number of networks of each kind, each with another random seed.
variants=  # Further trainings with one seed, by their folders in conf/, such as quarter,sixteenth.
hybrid=  # Take this hybrid in place of training one, such as hybrid-v1 or exp/hybrid of egs/emodb.
front_ends=fbank  # Inputs of the x-vector networks. The paper has "mfcc fbank spectrogram".
augment=false  # Also train each x-vector network with augmentation, as the paper does.
musan=  # For --augment: folder of the MUSAN noise corpus. Without it, babble is made from the training speech.
rirs=  # For --augment: folder of room impulse responses. Without it, rooms are simulated.
start "$@"
corpora=(emodb ${ravdess:+ravdess})
for name in ${variants//,/ }; do
  [[ -d $conf/$name ]] || fail "--variants: there is no folder $conf/$name"
done

if stage 1 "Download and prepare the corpora"; then
  prepare_librispeech.sh --copy "$librispeech" "$parts" "$downloads" "$data/asr"
  prepare_librispeech.sh --copy "$librispeech" test-clean "$downloads" "$data/trials"
  prepare_emotions.sh --copy "$emodb" emodb "$downloads" "$data/emodb"
  [[ -z $ravdess ]] || prepare_emotions.sh --copy "$ravdess" ravdess "$downloads" "$data/ravdess"
fi

if stage 2 "Align the speech, and choose the clips that both kinds of network train on"; then
  needs 1 "$data/asr"
  align.sh --conf "$conf" "$data/asr" "$exp/tri"
  pyparaling features "$data/asr" "$exp/feats"
  python "$recipe/choose_clips.py" "$data/asr" "$exp/tri" "$data/all.csv"
  for name in ${variants//,/ }; do
    configured "$conf/$name/clips.conf" python "$recipe/choose_clips.py" "$data/asr" "$exp/tri" "$data/$name.csv"
  done
fi

if stage 3 "Train the hybrids"; then
  needs 2 "$exp/tri" "$data/all.csv"
  [[ -n $hybrid ]] || train_hybrid.sh --conf "$conf" --seeds "$seeds" "$data/all.csv" "$exp/feats" "$exp/tri" "$exp/all/hybrid"
  for name in ${variants//,/ }; do
    train_hybrid.sh --conf "$conf/$name" "$data/$name.csv" "$exp/feats" "$exp/tri" "$exp/$name/hybrid"
  done
fi

if stage 4 "Train the x-vector networks, and measure their equal error rates"; then
  needs 2 "$data/all.csv"
  shared=(--front-ends "$front_ends" --augment "$augment" --musan "$musan" --rirs "$rirs" --trials "$data/trials")
  train_xvectors.sh --conf "$conf" --seeds "$seeds" "${shared[@]}" "$data/all.csv" "$exp/all/xvector"
  for name in ${variants//,/ }; do
    train_xvectors.sh --conf "$conf/$name" "${shared[@]}" "$data/$name.csv" "$exp/$name/xvector"
  done
fi

if stage 5 "Extract vectors"; then
  [[ -n $hybrid ]] || needs 3 "$exp/all/hybrid"
  needs 4 "$exp/all/xvector/networks.txt"
  for corpus in "${corpora[@]}"; do
    needs 1 "$data/$corpus"
    embed=(embed.sh --config "$conf/embed.conf") vectors=$exp/$corpus/vectors
    "${embed[@]}" --seeds "$seeds" --xvectors "$exp/all/xvector" "${hybrid:-$exp/all/hybrid}" "$data/$corpus" "$vectors"
    for name in ${variants//,/ }; do
      needs 3 "$exp/$name/hybrid"
      "${embed[@]}" --controls false --xvectors "$exp/$name/xvector" "$exp/$name/hybrid" "$data/$corpus" "${vectors}_$name"
    done
    "${embed[@]}" --controls false --xvectors xvector-v1 hybrid-v1 "$data/$corpus" "${vectors}_shipped"
  done
fi

if stage 6 "Compare the systems, and write the reports"; then
  for corpus in "${corpora[@]}"; do
    for name in "" ${variants//,/ } shipped; do
      needs 5 "$exp/$corpus/vectors${name:+_$name}/systems.txt"
      study.sh --config "$conf/score.conf" "$data/$corpus" "$exp/$corpus/"{vectors,study}"${name:+_$name}"
    done
  done
fi

if stage 7 "Gather the scores"; then
  for corpus in "${corpora[@]}"; do
    needs 6 "$exp/$corpus/study/results.json"
  done
  python "$recipe/summarise.py" --variants "$variants" "$exp" "${corpora[@]}" | tee "$exp/results.md"
fi
