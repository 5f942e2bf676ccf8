#!/bin/bash
# nodetide against Slurm's own power saving, each in a lab of tests/slurm/lab.sh whose machines boot at once.
# Needs root, the packages of tests/real-servers.sh, and `cargo build --release`.
#
#   benches/slurm.sh [start] [burst] [load]      all three if none is named
#
#   start   from sbatch to the job running, on a node that has to be bought
#   burst   from the last of 500 sbatch calls to the request for the last node
#   load    the share of slurmctld's time that polling takes with 10,000 jobs waiting, by sdiag
#
# NODETIDE names another binary, and LAB_ROOT another Slurm as for lab.sh.
set -eu
export LC_ALL=C
SAMPLES=${SAMPLES:-25} BURSTS=${BURSTS:-3} BURST_JOBS=500 LOAD_JOBS=10000 LOAD_SECONDS=60

TUNING=SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
TUNING+=,default_queue_depth=2000,bf_max_job_test=2000

# Prints the median, mean and largest of the numbers on standard input.
summarize() {
    sort -n | awk -v label="$1" '{ v[NR] = $1; sum += $1 } END {
        printf "%-34s median %6.2f s   mean %6.2f s   max %6.2f s   n=%d\n",
            label, (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2, sum / NR, v[NR], NR }'
}

await() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2; exit 1; }
        sleep 0.2
    done
}

# The next three run inside a lab, in its folder `work`.

# Jobs come 7 to 10 s apart, the same in each lab, so that they fall anywhere between the ticks of Slurm's timers.
inside_start() {
    RANDOM=1
    for job in $(seq "$SAMPLES"); do
        sleep "$((7 + RANDOM % 3)).$(printf %03d $((RANDOM % 1000)))"
        echo "$EPOCHREALTIME" >"sent-$job"
        sbatch -Q --exclusive --wrap "date +%s.%N >began-$job; sleep 3600"
    done
    # Now and then power saving misses a boot that takes under a second. That job is left out, as n shows.
    sleep 40
    for job in $(seq "$SAMPLES"); do
        [ ! -s "began-$job" ] || paste "began-$job" "sent-$job" | awk '{ print $1 - $2 }'
    done
}

all_requested() { [ "$(grep -c create ../cloud.log)" -ge $BURST_JOBS ]; }

inside_burst() {
    touch ../no-boot ../cloud.log
    sleep 5
    for _ in $(seq $BURST_JOBS); do sbatch -Q --exclusive --wrap true; done
    local sent=$EPOCHREALTIME
    await all_requested
    sort -n ../cloud.log | awk -v sent="$sent" -v last=$BURST_JOBS 'NR == last { print $1 - sent }'
}

# A job a second keeps the queue changing, which is when nodetide polls most.
inside_load() {
    touch ../no-boot
    seq $LOAD_JOBS | awk '{ print 100 + $1 % 500 }' | xargs -P 2 -I % sbatch -Q -c 1 --mem %M --wrap true
    sdiag --reset >/dev/null
    local began=$EPOCHREALTIME
    for _ in $(seq $LOAD_SECONDS); do sbatch -Q --wrap true; sleep 1; done
    sdiag | awk -v began="$began" -v ended="$EPOCHREALTIME" -v jobs=$LOAD_JOBS '
        /REQUEST_/ && !/SUBMIT|STATS_INFO/ { sub(/.*total_time:/, "", $NF); busy += $NF }
        /REQUEST_JOB_INFO / { match($0, /count:[0-9]+/); polls = substr($0, RSTART + 6, RLENGTH - 6) }
        END { printf "load with %d jobs waiting: %d listings in %.0f s took %.2f%% of the time\n",
            jobs, polls, ended - began, busy / 1e4 / (ended - began) }'
}

if [ "${1:-}" = --inside ]; then
    [ ! -e ../nodetide.toml ] || ../nodetide run --config ../nodetide.toml >../log/nodetide.log 2>&1 &
    "inside_$2"
    exit
fi

project=$(realpath "$(dirname "$0")/..")
nodetide=${NODETIDE:-$project/target/release/nodetide}
lab=$project/tests/slurm/lab.sh
scratch=$(mktemp -d)
chmod 755 "$scratch"
trap 'for dir in "$scratch"/*/; do "$lab" stop "$dir"; done; rm -rf "$scratch"' EXIT

# Each prepares the folder $1 for at most $2 nodes, and prints the rest of slurm.conf. $3 is stock or tuned.
prepare_nodetide() {
    cp "$nodetide" "$1/nodetide"
    cp "$project/tests/slurm/cloud.sh" "$project/deploy/slurm/boot.sh" "$1"
    # A fixed idle_timeout keeps it from buying ahead, which would leave no boot to wait for.
    cat >"$1/nodetide.toml" <<TOML
name = "bench"
state_dir = "nodetide-state"
limits = { max_nodes = $2, max_total_price = 1000.0 }
scaling = { idle_timeout = "10m" }
cluster = { driver = "slurm" }

[[cloud]]
name = "lab"
driver = "exec"
command = ["./cloud.sh"]
user_data = "boot.sh"
size = [{ name = "small", cpus = 2, memory = "4GiB", price = 0.1 }]
TOML
    "$nodetide" slurm-conf --default --config "$1/nodetide.toml"
}

prepare_slurm() {
    install /dev/stdin "$1/resume" <<SCRIPT
#!/bin/bash
now=\$EPOCHREALTIME
for name in \$(scontrol show hostnames "\$1"); do
    echo "\$now create \$name" >>"$1/cloud.log"
    [ -e "$1/no-boot" ] || "$1/lab.sh" static "$1" "\$name"
done
SCRIPT
    cat <<CONF
NodeName=cloud[1-$2] State=CLOUD CPUs=2 RealMemory=3891
PartitionName=cloud Nodes=ALL Default=YES
ResumeProgram=$1/resume
SuspendProgram=/bin/true
SuspendTime=600
ResumeTimeout=600
CONF
    [ "$3" = tuned ] || { echo SlurmctldParameters=cloud_reg_addrs; return; }
    # Waiting for the nodes in a prolog gets round a check that is compiled to run every 30 s.
    install /dev/stdin "$1/prolog" <<SCRIPT
#!/bin/bash
export PATH=/usr/bin SLURM_CONF=$1/slurm.conf
[ -e "$1/no-boot" ] || until scontrol show node "\$SLURM_JOB_NODELIST" | grep " State=" | grep -qv POWER; do sleep 0.05; done
SCRIPT
    cat <<CONF
SlurmctldParameters=cloud_reg_addrs,power_save_interval=1,power_save_min_interval=0
ResumeRate=0
PrologSlurmctld=$1/prolog
CONF
}

# run SCENE CONTENDER SETTINGS NODES
run() {
    local dir
    dir=$(mktemp -d -p "$scratch")
    cp "$0" "$dir/bench.sh"
    {
        printf '%s\n' SelectType=select/cons_tres SelectTypeParameters=CR_Core_Memory DefMemPerCPU=100 \
            TreeWidth=65533 MaxJobCount=20000
        [ "$3" = stock ] || echo "$TUNING"
        "prepare_$2" "$dir" "$4" "$3"
    } >"$dir/site.conf"
    "$lab" start "$dir" "$dir/site.conf"
    "$lab" run "$dir" "$dir/bench.sh" --inside "$1"
    "$lab" stop "$dir"
}

contenders=("nodetide stock" "slurm stock" "nodetide tuned" "slurm tuned")
[ $# -gt 0 ] || set -- start burst load
for scene; do
    case $scene in
    start)
        # The labs are idle nearly all the time, so they run side by side, out of step.
        for contender in "${contenders[@]}"; do
            run start "${contender% *}" "${contender#* }" "$SAMPLES" | summarize "start, $contender" &
            sleep 1.7
        done
        wait
        ;;
    burst)
        for contender in "${contenders[@]}"; do
            for _ in $(seq "$BURSTS"); do
                run burst "${contender% *}" "${contender#* }" $BURST_JOBS
            done | summarize "burst, $contender"
        done
        ;;
    load) run load nodetide stock 50 ;;
    *) echo "unknown scene $scene" >&2; exit 2 ;;
    esac
done
