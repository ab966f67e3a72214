# shellcheck shell=bash
# Source this, from any directory, to put pyparaling, steps/, local/ and utils/ on PATH.
# PYPARALING_ENV names an environment of your own, in place of the .venv that utils/setup.sh makes.
PYPARALING_ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]:-$0}")" && pwd)
export PYPARALING_ROOT
export PATH="${PYPARALING_ENV:-$PYPARALING_ROOT/.venv}/bin:$PYPARALING_ROOT/steps:$PYPARALING_ROOT/local:$PYPARALING_ROOT/utils:$PATH"
