#!/usr/bin/env bash
# Replays each workload of the cost benchmark, has its referee check and score the record, and compares the score with
# that of the cheapest peer model. PYTHON must have numpy and scipy. NODETIDE names a binary to use instead of building.
set -euo pipefail
[[ $# -ge 1 ]] || { echo "usage: $0 BENCHMARK_FOLDER [WORKLOAD...]" >&2; exit 2; }
bench=$(realpath "$1")
shift
# shellcheck source=benches/replay-common.sh
source "$(dirname "$0")/replay-common.sh"

workloads=("$@")
[[ $# -gt 0 ]] || mapfile -t workloads < <(basename -s .csv "$bench"/workloads/*.csv)

for name in "${workloads[@]}"; do
    trace=$bench/workloads/$name.csv
    took=$(timed "$scratch/summary" simulate "$trace" --catalog "$bench/catalog.csv" --record "$scratch/$name")
    score=$(referee record "$trace" "$scratch/$name" bill waste_percent mean_wait_s p95_wait_s)
    rival=$(grep "^$name," "$bench/baselines.csv" | sort -t, -k4,4g | awk -F, 'NR == 1 { print $2, $4, $5, $6, $7 }')
    echo "$name $score $rival $took"
done >"$scratch/scores"

awk '
    function counted(ratio) { return log(ratio < 0.25 ? 0.25 : ratio) }
    BEGIN { print "Each pair is nodetide, then the rival.\n"
            printf "%-12s %-16s %21s %13s %13s %13s %7s %6s\n", "workload", "rival (a model)", "bill", "waste %", "mean wait s", "p95 wait s", "wall s", "CPU s" }
    {
        waste += counted($3 / $8); wait += counted($4 / $9)
        missed = ($2 > $7 ? "  dearer" : "") ($5 > 1.5 * $10 ? "  p95 over 1.5 times" : "")
        printf "%-12s %-16s %10.2f %10.2f %6.2f %6.2f %6.2f %6.2f %6.1f %6.1f %7.2f %6.2f%s\n", $1, $6, $2, $7, $3, $8, $4, $9, $5, $10, $11, $12, missed
    }
    END { printf "\nGeometric means of the ratios: waste %.3f, wait %.3f, product %.3f\n", exp(waste / NR), exp(wait / NR), exp((waste + wait) / NR) }
' "$scratch/scores"
