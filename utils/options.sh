# shellcheck shell=bash
# Option parsing for recipes and steps. A script declares an option as a line `name=default  # help`, and
# `--name value` or `--name=value` sets it. If the default is true or false, `--name` alone sets it to true.
# If the help says "It can be repeated", its values are joined by commas. All other arguments are collected in the array
# `arguments`.

fail() {
  echo "error: $*" >&2
  exit 1
}

((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404)) || fail "this needs bash 4.4 or later, not $BASH_VERSION"
# shellcheck source=path.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../path.sh"

declaring=("$0")
declare -A given=()
declaration='^([a-z][a-z0-9_]*)=([^#]*[^# ])? +# (.*)$'

usage() {
  local line
  sed -nE '2,/^[^#]/{/^# shellcheck/d;s/^# ?//p}' "$0"
  printf '\nOptions:\n'
  while IFS= read -r line; do
    if [[ $line =~ $declaration ]]; then
      printf '  --%-18s %s%s\n' "${BASH_REMATCH[1]//_/-}" "${BASH_REMATCH[3]}" "${!BASH_REMATCH[1]:+ [default: ${!BASH_REMATCH[1]}]}"
    fi
  done < <(cat -- "${declaring[@]}")
  sed -nE 's/^if stage ([0-9]+) "([^"]*)".*/  \1  \2/p' "$0" | sed $'1i\\\n\\\nStages:\n'
}

parse_options() {
  local given_name given_value known is_switch
  known=$'\n'$(sed -nE "s/$declaration/\1/p" "${declaring[@]}")$'\n'
  arguments=()
  while (($#)); do
    case $1 in
      -h | --help) usage && exit 0 ;;
      --*)
        given_name=${1%%=*}
        given_name=${given_name#--}
        [[ $known == *$'\n'"${given_name//-/_}"$'\n'* ]] || fail "unknown option --$given_name; see $0 --help"
        is_switch=false
        [[ ! $(declare -p "${given_name//-/_}") =~ =\"(true|false)\"$ ]] || is_switch=true
        if [[ $1 == *=* ]]; then
          given_value=${1#*=}
        elif [[ $# -gt 1 && $2 != --* ]]; then
          shift
          given_value=$1
        elif $is_switch; then
          given_value=true
        else
          fail "--$given_name needs a value"
        fi
        if $is_switch && [[ ! $given_value =~ ^(true|false)$ ]]; then
          fail "--$given_name must be true or false, not '$given_value'"
        fi
        if [[ -n ${given[${given_name//-/_}]:-} ]] && grep -qE "^${given_name//-/_}=.*It can be repeated" "$0"; then
          given_value=${given[${given_name//-/_}]},$given_value
          unset "given[${given_name//-/_}]"
        fi
        [[ ${given[${given_name//-/_}]-$given_value} == "$given_value" ]] || fail "--$given_name is given twice; give it once"
        printf -v "${given_name//-/_}" %s "$given_value"
        given[${given_name//-/_}]=$given_value
        ;;
      *) arguments+=("$1") ;;
    esac
    shift
  done
}

# expect_arguments NAME...: assign the positional arguments to these variables.
expect_arguments() {
  local place=0 variable
  ((${#arguments[@]} == $#)) || fail "usage: $0 [options] ${*^^}"
  for variable; do
    printf -v "$variable" %s "${arguments[place++]}"
  done
}

# state_of PATH [FIND_TEST...]: a checksum of the sizes and times of the files at PATH, without hidden ones.
state_of() {
  local depth=0
  [[ ! -d $1 ]] || depth=1
  { find -L "$(realpath -m -- "$1")" -mindepth $depth \( -name '.*' "${@:2}" \) -prune -o -type f -printf '%P %s %T@\n' || true; } \
    2>/dev/null | LC_ALL=C sort | cksum
}

# uses PATH: note in the running stage's record that its output depends on PATH.
uses() {
  [[ -z ${PYPARALING_RECORD:-} ]] || printf '%s\0' path "$(realpath -m -- "$1")" "$(state_of "$1")" >>"$PYPARALING_RECORD"
}

# options_in FILE...: the options in those of these files that exist, one per line, each value joined to its name by =.
options_in() {
  local file
  for file; do
    [[ ! -f $file ]] || { cat -- "$file" && echo; }
  done | sed -E $'s/^\xef\xbb\xbf//;'' s/(^|[[:space:]])#.*//; s/^[[:space:]]+//; s/[[:space:]]+$//; /^$/d; s/^(--[^=[:space:]]+)[[:space:]]+/\1=/'
}

# configured FILE COMMAND...: run a command with the options in FILE, if that file exists. They overrule those of the
# command, unless the user gave the script that same option.
configured() {
  local file=$1 line name from_file=()
  shift
  uses "$file"
  while IFS= read -r line; do
    name=${line%%=*}
    name=${name#--}
    if [[ $name =~ ^[a-z-]+$ && -v given[${name//-/_}] && " $* " == *" --$name"[\ =]* ]]; then
      [[ " $* " == *" $line "* || " $* " == *" ${line/=/ } "* ]] || echo "The option --$name overrules $line in $file" >&2
    else
      from_file+=("$line")
    fi
  done < <(options_in "$file")
  PYPARALING_CONFIGURED="${PYPARALING_CONFIGURED:-} ${#from_file[@]}" "$@" "${from_file[@]}"
}

# train ARGUMENT...: `pyparaling train`, under torchrun if the recipe was given --processes.
train() {
  if ((${PYPARALING_PROCESSES:-1} > 1)); then
    torchrun --standalone --nproc-per-node "$PYPARALING_PROCESSES" -m pyparaling train "$@"
  else
    pyparaling train "$@"
  fi
}
