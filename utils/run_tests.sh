#!/usr/bin/env bash
# Set up the environment and run the quick tests. Arguments go to pytest: -m slow runs the slow tests, and -m '' all.
set -euo pipefail
cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.."
utils/setup.sh dev
source path.sh
unset PYTHONDONTWRITEBYTECODE  # or each of the tests' many short processes would compile what it imports
exec python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m 'not slow' "$@"
