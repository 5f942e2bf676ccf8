#!/usr/bin/env bash
# Prints a made-up job history: pipelines in bursts, a steady trickle by day, MPI jobs and GPU training.
# The same arguments give the same file. samples/trace.csv is `replay-trace.sh 2 1`.
set -euo pipefail
[[ $# -eq 2 ]] || { echo "usage: $0 DAYS SEED" >&2; exit 2; }

echo id,submit,run,nodes,cpus,memory_mib,gpus,limit,group
awk -v days="$1" -v seed="$2" '
    # Our own generator, since rand() differs from one awk to the next.
    function uniform() { seed = seed * 16807 % 2147483647; return seed / 2147483647 }
    function between(low, high) { return low + int(uniform() * (high - low + 1)) }
    function gap(mean) { return 1 + int(-mean * log(uniform())) }
    function is_day(second) { return second % 86400 < 12 * 3600 }
    function job(submit, typical, nodes, cpus, gib, gpus, limit, group,    run) {
        run = int(typical * (0.4 + uniform() + 0.6 * uniform() ^ 4))
        printf "%d,%d,%d,%d,%d,%d,%d,%s\n", submit, run, nodes, cpus, gib * 1024, gpus, limit, group
        return submit + run
    }
    function pipeline(start,    samples, sample, done, last) {
        samples = between(8, 60)
        for (sample = 0; sample < samples; sample++) {
            done = job(start + sample, 100, 1, 1, 2, 0, 1800, "trim")
            done = job(done + 120, 900, 1, 8, 24, 0, 7200, "align")
            done = job(done + 120, 300, 1, 2, 6, 0, 3600, "call")
            if (done > last) last = done
        }
        job(last + 120, 600, 1, 4, 48, 0, 3600, "merge")
    }
    BEGIN {
        end = days * 86400
        seed = 1 + seed * 1000003 % 2147483646
        for (t = 0; t < end; t += gap(is_day(t) ? 150 : 1200)) job(t, 1800, 1, 2 ^ between(0, 2), 3, 0, 14400, "user" between(1, 6))
        for (t = gap(3600); t < end; t += gap(is_day(t) ? 7200 : 21600)) pipeline(t)
        for (t = gap(9000); t < end; t += gap(18000)) job(t, 7200, between(2, 6), 16, 28, 0, 43200, "mpi")
        for (t = gap(9000); t < end; t += gap(10800)) job(t, 9000, 1, 4, 14, 1, 86400, "train")
    }' | sort -s -t, -k1,1n | awk '{ print NR "," $0 }'
