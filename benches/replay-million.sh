#!/usr/bin/env bash
# Reads and replays a made-up history of a million jobs, written as sacct writes it with a step for each job.
# Prints the seconds and the memory that it took. NODETIDE names a binary; without it, a release is built.
set -euo pipefail
here=$(dirname "$0")
jobs=${1:-1000000}
# shellcheck source=benches/replay-common.sh
. "$here/replay-common.sh"

# Ten of the sample's clusters in one, which submit about 9,000 jobs a day between them.
for seed in {1..10}; do "$here/replay-trace.sh" $((jobs / 8000 + 1)) "$seed" | tail -n +2; done | sort -s -t, -k2,2n |
    awk -F, -v OFS='|' -v jobs="$jobs" '
        BEGIN { print "JobID|User|Submit|Start|ElapsedRaw|TimelimitRaw|State|NNodes|NCPUS|ReqMem|AllocTRES|MaxRSS" }
        NR <= jobs {
            at = 1735689600 + $2
            tres = "cpu=" $4 * $5 ",gres/gpu=" $4 * $7 ",mem=" $4 * $6 "M,node=" $4
            print NR, $9, at, at, $3, $8 / 60, "COMPLETED", $4, $4 * $5, $4 * $6 "M", tres, ""
            print NR ".batch", "", at, at, $3, "", "COMPLETED", 1, $5, "", tres, $6 / 2 "M"
        }' >"$scratch/history.txt"

read -r wall cpu mib < <(timed "$scratch/summary.json" simulate "$scratch/history.txt" --json --no-comparisons)
run=$("$python" -c 'import json, sys; print(json.load(sys.stdin)["jobs_run"])' <"$scratch/summary.json")
echo "$run jobs run: $wall s, $cpu s of CPU, $mib MiB"
