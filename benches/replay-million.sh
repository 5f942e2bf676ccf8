#!/usr/bin/env bash
# Reads and replays a made-up sacct history of a million jobs, or of JOBS, and writes its summary and its report.
# Prints the seconds and the memory that it took. NODETIDE names a binary; without it, a release is built.
# Usage: replay-million.sh [JOBS [OPTION...]], where the options for `simulate` replace --no-comparisons.
set -euo pipefail
here=$(dirname "$0")
options=("${@:2}")
[[ $# -gt 1 ]] || options=(--no-comparisons)
# shellcheck source=benches/replay-common.sh
. "$here/replay-common.sh"

"$here/replay-sacct.sh" "${1:-1000000}" >"$scratch/history.txt"
figures=$(timed "$scratch/summary.json" simulate "$scratch/history.txt" --json --report "$scratch/report.html" "${options[@]}")
read -r wall cpu mib <<<"$figures"
run=$("$python" -c 'import json, sys; print(json.load(sys.stdin)["jobs_run"])' <"$scratch/summary.json")
echo "$run jobs run, from $(($(wc -c <"$scratch/history.txt") >> 20)) MiB of text: $wall s, $cpu s of CPU, $mib MiB"
