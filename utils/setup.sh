#!/usr/bin/env bash
# Make .venv and install pyparaling into it, unless it is already installed. Recipes and the test runner call this.
# Usage: setup.sh [EXTRA...]
set -euo pipefail
[[ -z ${PYPARALING_ENV:-} ]] || exit 0
cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.."

state=$({ pwd; cat pyproject.toml utils/constraints.txt; } | cksum)
missing=
usual=(g2p)
[[ $(uname -sm) == 'Linux aarch64' ]] || usual+=(prosody)  # Praat has no wheel there, and takes long to compile
for extra in "${usual[@]}" "$@"; do
  [[ -f .venv/installed.$extra && $(<".venv/installed.$extra") == "$state" ]] || missing+=${missing:+,}$extra
done
[[ -n $missing ]] || exit 0

echo "Installing pyparaling[$missing] into $PWD/.venv; the first time, this takes a few minutes" >&2
[[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --disable-pip-version-check --constraint utils/constraints.txt --editable ".[$missing]"
for extra in ${missing//,/ }; do
  echo "$state" >".venv/installed.$extra"
done
