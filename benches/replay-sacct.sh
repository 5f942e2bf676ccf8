#!/usr/bin/env bash
# Prints a made-up history of so many jobs, as the manual's sacct command would: with dates, two steps for each job,
# and jobs that were cancelled while they waited. About 9,000 jobs come each day, from 100 users in 10 accounts.
set -euo pipefail
[[ $# -eq 1 ]] || { echo "usage: $0 JOBS" >&2; exit 2; }
export LC_ALL=C

for team in {1..10}; do
    "$(dirname "$0")/replay-trace.sh" $(($1 / 8000 + 1)) "$team" | sed "1d; s/\$/,team$team/"
done | sort -s -t, -k2,2n | awk -F, -v OFS='|' -v jobs="$1" '
    function clock(seconds) { return sprintf("%02d:%02d:%02d", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60) }
    function span(seconds) { return (seconds < 86400 ? "" : int(seconds / 86400) "-") clock(seconds) }
    function date(seconds,    day, year, month, days) {
        day = int(seconds / 86400)
        for (year = 2025; ; year++) for (month = 1; month <= 12; month++) {
            days = month == 2 ? 28 + (year % 4 == 0) : 30 + (month + (month > 7)) % 2
            if (day < days) return sprintf("%d-%02d-%02dT%s", year, month, day + 1, clock(seconds))
            day -= days
        }
    }
    BEGIN {
        print "JobID|User|Account|Partition|Submit|Eligible|Start|Elapsed|Timelimit|State|NNodes|NCPUS|ReqMem|AllocTRES|TotalCPU|NTasks|MaxRSS"
    }
    NR <= jobs {
        nodes = $4; cpus = nodes * $5; memory = nodes * $6 / 1024 "G"; user = $9 substr($10, 5); queue = $7 ? "gpu" : "cpu"
        submit = date($2); start = date($2 + NR % 90); run = span($3); busy = span(int($3 * cpus * (0.3 + NR % 7 / 10)))
        tres = "cpu=" cpus ($7 ? ",gres/gpu=" nodes * $7 : "") ",mem=" memory ",node=" nodes
        print ++id, user, $10, queue, submit, submit, start, run, span($8), NR % 13 ? "COMPLETED" : "FAILED", nodes, cpus, memory, "billing=" cpus "," tres, busy, "", ""
        print id ".batch", "", $10, "", start, start, start, run, "", "COMPLETED", 1, $5, "", tres, busy, 1, $6 * (200 + NR % 300) "K"
        print id ".extern", "", $10, "", start, start, start, run, "", "COMPLETED", nodes, cpus, "", tres, "00:00.001", nodes, "256K"
        if (NR % 30 == 0) print ++id, user, $10, queue, submit, submit, "None", "00:00:00", span($8), "CANCELLED by 1001", nodes, cpus, memory, "", "00:00:00", "", ""
    }'
