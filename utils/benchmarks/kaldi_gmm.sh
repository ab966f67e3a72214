#!/usr/bin/env bash
# The peer of `pyparaling align`: Kaldi's binaries on Kaldi's usual schedule, one job for each core.
# Features are stored with their deltas, which spares Kaldi the work of making them at every pass.
set -euo pipefail
cd -- "$1"
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
parts=(wav.*.scp)

# each FUNCTION ARGUMENT...: run it for every job at once.
each() {
  local job pids=() pid
  for job in "${!parts[@]}"; do
    "$@" &
    pids+=("$!")
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
}

features() {
  compute-mfcc-feats --use-energy=false "scp:wav.$job.scp" "ark:mfcc.$job"
  compute-cmvn-stats "ark:mfcc.$job" "ark:cmvn.$job"
  apply-cmvn "ark:cmvn.$job" "ark:mfcc.$job" ark:- | add-deltas ark:- "ark,scp:feats.$job,feats.$job.scp"
  for name in all train short; do
    awk 'NR == FNR { wanted[$1]; next } $1 in wanted' "$name.$job.text" "feats.$job.scp" >"$name.$job.scp"
  done
}
graphs() { compile-train-graphs tree model L.fst "ark:$set.$job.text" "ark:graphs.$job"; }
flat() { align-equal-compiled "ark:graphs.$job" "scp:$set.$job.scp" "ark:ali.$job"; }
align() {
  gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 --beam="$1" --retry-beam=40 \
    model "ark:graphs.$job" "scp:$set.$job.scp" "ark:ali.$job"
}
counts() { gmm-acc-stats-ali model "scp:$set.$job.scp" "ark,s,cs:ali.$job" "acc.$job"; }
contexts() { acc-tree-stats --ci-phones=1 model "scp:$set.$job.scp" "ark,s,cs:ali.$job" "contexts.$job"; }
convert() { convert-ali mono model tree "ark:ali.$job" "ark:new.$job" && mv "new.$job" "ali.$job"; }

# passes COUNT GROWING FIRST_GAUSSIANS LAST_GAUSSIANS REALIGNED_PASSES
passes() {
  for ((pass = 0; pass < $1; pass++)); do
    [[ " $5 " != *" $pass "* ]] || each align $((pass == 1 ? 6 : 10))
    each counts
    gmm-est --mix-up=$(($3 + ($4 - $3) * (pass < $2 ? pass : $2) / $2)) --power=0.25 model "gmm-sum-accs - acc.* |" model
  done
}

fstcompile L.txt | fstarcsort --sort_type=olabel >L.fst
each features
gmm-init-mono --train-feats="ark:subset-feats --n=10 scp:short.0.scp ark:- |" topo 39 model tree
set=short
each graphs
each flat
passes 40 30 120 1000 "1 2 3 4 5 6 7 8 9 10 12 14 16 18 20 23 26 29 32 35 38"
set=train
each graphs
each align 10

each contexts
sum-tree-stats contexts contexts.*
cluster-phones contexts sets.int questions.int
compile-questions topo questions.int questions
build-tree --max-leaves=911 --cluster-thresh=0 contexts roots.int questions topo tree
mv model mono
gmm-init-model tree contexts topo model
each convert
each graphs
passes 34 25 911 10000 "9 19 29"
set=all
each graphs
each align 10
