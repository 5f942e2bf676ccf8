#!/usr/bin/env bash
# Has the cost benchmark's referee replay, audit and score its suites, or the cases that are named. PYTHON must have
# numpy and scipy. NODETIDE names a binary to use instead of building one.
set -euo pipefail
[[ $# -ge 1 ]] || { echo "usage: $0 BENCHMARK_FOLDER [SUITE_OR_CASE...]" >&2; exit 2; }
bench=$(realpath "$1")
shift
# shellcheck source=benches/replay-common.sh
source "$(dirname "$0")/replay-common.sh"

[[ $# -gt 0 ]] || set -- open capped pipeline
for name in "$@"; do
    echo "== $name"
    PYTHONPATH=$bench "$python" -B -m referee run "$NODETIDE" "$name"
done
