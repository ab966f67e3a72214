# shellcheck shell=bash
# shellcheck disable=SC2034  # the recipes read these variables
# Stage control. A recipe sources this, declares its own options, calls `start "$@"`, and lists its stages.

# shellcheck source=utils/options.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/options.sh"
declaring+=("${BASH_SOURCE[0]}")
recipe=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)

stage=0  # The first stage to run.
stop_stage=99  # The last stage to run.
force=false  # Redo the stages that run even if they are up to date, and overwrite edited output.
nj=${PYPARALING_NJ:-}  # Number of parallel jobs. Without it, there is one per core.
work=$recipe  # Folder in which to make downloads/, data/ and exp/.
conf=$recipe/conf  # Folder of configuration files.
device=${PYPARALING_DEVICE:-auto}  # Where networks run: cpu, cuda, or auto for a GPU if there is one.
processes=${PYPARALING_PROCESSES:-1}  # Number of training processes under torchrun; use one per GPU.
backend=${PYPARALING_BACKEND:-numba}  # Viterbi search for alignment and decoding: numba or k2.
cluster=${PYPARALING_CLUSTER:-local}  # Where feature, alignment and extraction jobs run: local or slurm.
slurm_options=${PYPARALING_SLURM_OPTIONS:-}  # Options for Slurm jobs, such as "partition=cpu time=60".

start() {
  local number
  parse_options "$@"
  ((${#arguments[@]} == 0)) || fail "unexpected argument '${arguments[0]}'; see $0 --help"
  for number in stage stop_stage nj processes; do
    [[ ${!number} =~ ^(0|[1-9][0-9]{0,5})$ || $number${!number} == nj ]] ||
      fail "--${number//_/-} needs a whole number, not '${!number}'"
  done
  ((stage <= stop_stage)) || fail "--stage $stage comes after --stop-stage $stop_stage"
  ((stage <= $(sed -nE 's/^if stage ([0-9]+) .*/\1/p' "$0" | tail -n 1))) || fail "there is no stage $stage; see $0 --help"
  [[ -d $conf ]] || fail "--conf: $conf is not a folder"
  export PYPARALING_NJ=$nj PYPARALING_DEVICE=$device PYPARALING_PROCESSES=$processes PYPARALING_BACKEND=$backend
  export PYPARALING_CLUSTER=$cluster PYPARALING_SLURM_OPTIONS=$slurm_options
  [[ $force == false ]] || export PYPARALING_FORCE=true
  data=$work/data exp=$work/exp downloads=$work/downloads
  if [[ $cluster == slurm ]]; then setup.sh cluster; else setup.sh; fi
  exec {console}>&1 {errors}>&2
  [[ ! -t 2 ]] || ! { : >/dev/tty; } 2>/dev/null || export PYPARALING_TERMINAL=/dev/tty
  trap finish EXIT
}

# stage NUMBER TITLE: succeed if this stage is to run, and then copy all output to its log.
stage() {
  close_log
  (($1 >= stage && $1 <= stop_stage)) || return 1
  running=$1 log=$exp/log/stage$1.log
  mkdir -p -- "$exp/log" || exit
  exec 2> >(tee -ia -- "$log" >&"$errors")
  copiers=("$!")
  exec > >(tee -ia -- "$log" 1>&"$console" 2>&"$errors")
  copiers+=("$!")
  echo "$(date '+%F %T') stage $1: $2"
}

# needs NUMBER PATH...: stop unless these outputs of the earlier stage NUMBER exist.
needs() {
  local maker=$1 path
  shift
  for path; do
    [[ -e $path ]] || fail "stage $running needs $path, which stage $maker makes; run with --stage $maker"
  done
}

close_log() {
  exec 1>&"$console" 2>&"$errors"
  [[ -z ${running:-} ]] || wait "${copiers[@]}" 2>/dev/null || true
  running=
}

finish() {
  local status=$? failed=${running:-}
  close_log
  [[ $status == 0 || -z $failed ]] || echo "Stopped in stage $failed; its log is $log"
  exit "$status"
}
