#!/usr/bin/env bash
# Measure our stages beside the peers that are installed, in one run. Leave the machine idle meanwhile.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../path.sh"
setup.sh
exec python "$PYPARALING_ROOT/utils/benchmarks/run.py" "$@"
