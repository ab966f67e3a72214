# shellcheck shell=bash
# Find the pyparaling checkout, and put its commands on PATH. To tie a copy of this folder to one checkout, add a line
# here such as: PYPARALING_ROOT=/home/me/pyparaling

find_pyparaling() {
  local above environment
  above=$(dirname -- "${BASH_SOURCE[0]}")/../..
  if [[ -f $above/utils/recipe.sh && -d $above/pyparaling ]]; then
    PYPARALING_ROOT=$above
  elif [[ -z ${PYPARALING_ROOT:-} ]]; then
    # An editable install knows its checkout.
    environment=${PYPARALING_ENV:-$(command -v pyparaling)} || return
    environment=${environment%/bin/pyparaling}
    PYPARALING_ROOT=$("$environment/bin/python" -P -c 'import pyparaling; print(pyparaling.__path__[0])' 2>/dev/null)/.. ||
      return
    export PYPARALING_ENV=$environment
  fi
  [[ -f $PYPARALING_ROOT/utils/recipe.sh ]]
}

if ! find_pyparaling; then
  echo "error: cannot find the pyparaling checkout; run 'source CHECKOUT/path.sh' first, or set PYPARALING_ROOT" >&2
  return 1
fi
# shellcheck source=../../path.sh
source "$PYPARALING_ROOT/path.sh"
