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

declare -A settings=() is_current=()

start() {
  local number
  parse_options "$@"
  ((${#arguments[@]} == 0)) || fail "unexpected argument '${arguments[0]}'; see $0 --help"
  recall_options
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
  remember_options
  if [[ $cluster == slurm ]]; then setup.sh cluster; else setup.sh; fi
  exec {console}>&1 {errors}>&2
  [[ ! -t 2 ]] || ! { : >/dev/tty; } 2>/dev/null || export PYPARALING_TERMINAL=/dev/tty
  trap finish EXIT
}

# The work folder keeps each option with the folder in which it was given, so that relative paths stay right.
recall_options() {
  local folder name value recalled=()
  [[ -f $work/exp/options ]] || return 0
  while IFS=$'\t' read -r folder name value; do
    if [[ $name =~ ^[a-z0-9_]+$ && ! -v given[$name] ]] && grep -qE "^$name=" "${declaring[@]}"; then
      [[ $folder == "$PWD" || -z $value || ! -e $folder/$value || $value == /* ]] || value=$folder/$value
      printf -v "$name" %s "$value"
      given[$name]=$value
      recalled+=("--${name//_/-}" "$value")
    fi
  done <"$work/exp/options"
  ((${#recalled[@]} == 0)) || echo "Options of the last run:$(printf ' %q' "${recalled[@]}")"
}

remember_options() {
  local name
  while read -r name; do
    settings[$name]=${!name}
  done < <(echo conf && sed -nE "s/$declaration/\1/p" "$0")
  unset 'given[stage]' 'given[stop_stage]' 'given[force]' 'given[work]'
  ((${#given[@]})) || return 0
  mkdir -p -- "$exp"
  for name in "${!given[@]}"; do
    printf '%s\t%s\t%s\n' "$PWD" "$name" "${given[$name]}"
  done | sort >"$exp/options"
}

# state_of_option NAME: its value, and if that is a path, the state of the files there.
state_of_option() {
  local value=${settings[$1]:-} own=() own_folder
  if [[ -e $value ]]; then
    for own_folder in "$data" "$exp" "$downloads" "$conf"; do
      own+=(-o -path "$(realpath -m -- "$own_folder")")
    done
    realpath -- "$value"
    [[ $1 == conf ]] || state_of "$value" "${own[@]}"
  else
    printf %s "$value"
  fi
}

# stage NUMBER TITLE: succeed if this stage is to run, and then copy all output to its log.
stage() {
  local name
  close_log 0
  (($1 >= stage && $1 <= stop_stage)) || return 1
  running=$1 log=$exp/log/stage$1.log
  mkdir -p -- "$exp/log" || exit
  exec 2> >(tee -ia -- "$log" >&"$errors")
  copiers=("$!")
  exec > >(tee -ia -- "$log" 1>&"$console" 2>&"$errors")
  copiers+=("$!")
  echo "$(date '+%F %T') stage $1: $2"
  # The stage's record lists what its output depends on: the options that its lines name, and what it `uses`.
  export PYPARALING_RECORD
  PYPARALING_RECORD=$(realpath -- "$exp/log")/stage$1.inputs
  sed -nE "/^if stage $1 /,/^fi/{s/^if stage $1 \"[^\"]*\"//;p}" "$0" | grep -oE '\w+' | sort -u | while read -r name; do
    [[ ! -v settings[$name] ]] || printf '%s\0' option "$name" "$(state_of_option "$name")"
  done >"$PYPARALING_RECORD"
}

# needs NUMBER PATH...: stop unless these outputs of the earlier stage NUMBER exist, and are not stale.
needs() {
  local maker=$1 path
  shift
  for path; do
    check_stage "$maker"
    [[ -e $path ]] || fail "stage $running needs $path, which stage $maker makes; run with --stage $maker"
    printf '%s\0' stage "$maker" '' >>"$PYPARALING_RECORD"
    uses "$path"
  done
}

# check_stage NUMBER: stop if a stage that this run skips, or one that it needed, would now give another output.
check_stage() {
  local record=$exp/log/stage$1.inputs kind name state cause='' has_finished=false
  [[ $1 -lt $stage && -f $record && ! -v is_current[$1] ]] || return 0
  while IFS= read -rd '' kind && IFS= read -rd '' name && IFS= read -rd '' state; do
    case $kind in
      stage) check_stage "$name" ;;
      option) [[ $(state_of_option "$name") == "$state" ]] || cause=${cause:-"--${name//_/-}, or what it names, has changed"} ;;
      path) [[ $(state_of "$name") == "$state" ]] || cause=${cause:-"$name has changed"} ;;
      finished) has_finished=true ;;
    esac
  done <"$record"
  $has_finished || cause="it did not finish"
  [[ -z $cause ]] || fail "stage $running needs stage $1, which is stale: $cause; run with --stage $1"
  is_current[$1]=true
}

# close_log STATUS: end the running stage, if there is one.
close_log() {
  [[ -z ${running:-} || $1 != 0 ]] || printf '%s\0' finished '' '' >>"$PYPARALING_RECORD"
  exec 1>&"$console" 2>&"$errors"
  [[ -z ${running:-} ]] || wait "${copiers[@]}" 2>/dev/null || true
  running=
}

finish() {
  local status=$? failed=${running:-}
  close_log "$status"
  [[ $status == 0 || -z $failed ]] || echo "Stopped in stage $failed; its log is $log"
  exit "$status"
}
