#!/usr/bin/env bash
# Time pyparaling beside the other tools that are installed, in one run. Keep the machine idle while it runs.
set -euo pipefail
source "$(dirname -- "${BASH_SOURCE[0]}")/../path.sh"
setup.sh
exec python "$PYPARALING_ROOT/utils/benchmarks/run.py" "$@"
