#!/usr/bin/env bash
# Times `nodetide plan --json` as a whole process, best of five, on bursts of 500 shapes over the cost benchmark's
# catalog, and has its referee check each plan. PYTHON and NODETIDE are as for replay.sh.
set -euo pipefail
[[ $# -eq 1 ]] || { echo "usage: $0 BENCHMARK_FOLDER" >&2; exit 2; }
bench=$(realpath "$1")
# shellcheck source=benches/replay-common.sh
source "$(dirname "$0")/replay-common.sh"

# 25 counts of CPUs times 20 amounts of memory, in scrambled order. One shape in twenty has a GPU.
burst() {
    awk -v jobs="$1" 'BEGIN {
        print "id,submit,run,nodes,cpus,memory_mib,gpus,limit,group"
        for (id = seed = 1; id <= jobs; id++) {
            seed = seed * 16807 % 2147483647
            shape = seed % 500; cpus = 1 + shape % 25; step = int(shape / 25)
            printf "%d,0,3600,1,%d,%d,%d,%d,g%d\n", id, cpus, cpus * 400 * (1 + step), step == 7, 3600 * (1 + shape % 12), shape % 50
        }
    }'
}

price_of_a_node_per_job() {
    awk -F, 'FNR == 1 { next }
        NR == FNR { cpus[FNR] = $2; memory[FNR] = int($3 * 0.95); gpus[FNR] = $4; price[FNR] = $5; next }
        { shape = $5 "," $6 "," $7 }
        !(shape in best) {
            best[shape] = 1e9
            for (size in price)
                if (cpus[size] >= $5 && memory[size] >= $6 && gpus[size] >= $7 && price[size] < best[shape]) best[shape] = price[size]
        }
        { total += $4 * best[shape] }
        END { printf "%.2f", total }' "$bench/catalog.csv" "$1"
}

row() { printf '%8s %7s %7s %6s %12s %12s %15s\n' "$@"; }
row jobs "wall s" "CPU s" MiB price floor "a node per job"
for jobs in 100 100000 1000000; do
    burst "$jobs" >"$scratch/jobs.csv"
    for _ in 1 2 3 4 5; do
        timed "$scratch/plan.json" plan --jobs "$scratch/jobs.csv" --catalog "$bench/catalog.csv" --json
    done >"$scratch/times"
    score=$(referee plan "$scratch/jobs.csv" "$scratch/plan.json" price floor)
    read -ra figures <<<"$(sort -n "$scratch/times" | head -1) $score"
    row "$jobs" "${figures[@]}" "$(price_of_a_node_per_job "$scratch/jobs.csv")"
done
