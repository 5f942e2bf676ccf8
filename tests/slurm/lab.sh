#!/bin/bash
# A throw-away Slurm cluster on one machine. Needs root, cc and the packages that tests/real-servers.sh installs.
#
#   lab.sh start   DIR CONF          munged and slurmctld; the file CONF ends slurm.conf, with nodes and partitions
#   lab.sh boot    DIR NAME SCRIPT   start a machine that runs SCRIPT, as an instance runs its user data
#   lab.sh static  DIR NAME          start a machine for a node that slurm.conf declares
#   lab.sh unplug  DIR NAME          end a machine at once; Slurm is not told
#   lab.sh run     DIR COMMAND...    run a command on the controller's machine, in DIR/work
#   lab.sh halt    DIR SIGNAL        end slurmctld
#   lab.sh revive  DIR               start slurmctld again, with its saved state
#   lab.sh stop    DIR               end every process of the lab; it also ends by itself after an hour
#
# The lab has its own network, PID, mount and host-name namespaces and no route out. Each machine has another set,
# joined to the controller's by a veth pair. /sys is mounted afresh, so no cgroup is seen or made.
#
# Each machine has the CPUs and a little more than the memory that its script states, four stand-ins for GPUs, and a
# disk that outlasts a reboot. DIR/image is on its PATH. If DIR/hardware exists, the machine runs it as it is switched
# on: it may set `topology`, `memory_mib`, `gpus` and `boot_seconds`, and add disks.
#
# If CONF names slurmdbd, that is started too. With LAB_ROOT=FOLDER, `start` uses the Slurm in that root file system,
# from which only DIR is in sight.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH
die() { echo "lab.sh: $*" >&2; exit 1; }
[ $# -ge 2 ] || die "usage: VERB DIR ... (see the top of this file)"
verb=$1 dir=$(realpath -m "$2")
shift 2
self=$dir/lab.sh
export SLURM_CONF=$dir/slurm.conf

# A process is remembered with its start time, so that a reused id is never signalled.
# These run for every squeue and scontrol, so they start no program. read_start sets `started`.
read_start() {
    local stat fields
    started=
    read -r stat 2>/dev/null <"/proc/$1/stat" || return 0
    read -ra fields <<<"${stat##*) }"
    [ "${fields[0]}" = Z ] || started=${fields[19]}
}
remember() { read_start "$1"; echo "$1 $started" >"$2"; }
living() {
    local pid since
    [ -s "$1" ] && read -r pid since <"$1" && [ -n "$since" ] && read_start "$pid" &&
        [ "$started" = "$since" ] && echo "$pid"
}
gone() { ! living "$1"; }
await() {
    local deadline=$((SECONDS + 60))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "timed out: $* (see $dir/log)"
        sleep 0.02
    done
}
finish() {
    local pid
    if pid=$(living "$1"); then kill "-${2:-KILL}" "$pid"; await gone "$1"; fi
    rm -f "$1"
}
listens() { ss -ltn | grep -q ":$1 "; }
keeps_accounts() { grep -q slurmdbd "$SLURM_CONF"; }
inside() { local own; read -r own 2>/dev/null </run/slurm-lab && [ "$own" = "$dir" ]; }
enter() {
    local pid
    inside && exec "$@"
    pid=$(living "$dir/lab.pid") || die "no lab is running in $dir"
    exec nsenter -t "$pid" -n -m -u -p -r --wdns="$dir/work" "$@"
}
# Runs this script in new namespaces, and prints the id of their first process.
isolate() {
    local log=$1
    shift
    setsid unshare --net --pid --mount --uts --fork --kill-child "$self" "$@" >"$log" 2>&1 </dev/null &
    await pgrep -P $!
    pgrep -P $!
}

write_config() {
    cat - "$1" >"$SLURM_CONF" <<CONF
ClusterName=lab
SlurmctldHost=ctl(10.77.0.1)
SlurmUser=root
AuthType=auth/munge
StateSaveLocation=/run/state
MinJobAge=3600
SlurmdSpoolDir=/run/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldLogFile=$dir/log/slurmctld.log
SlurmdLogFile=$dir/log/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
RebootProgram=$dir/image/reboot
CONF
    if [ -n "${LAB_ROOT:-}" ]; then echo CgroupPlugin=disabled; else echo CgroupPlugin=cgroup/v1; fi >"$dir/cgroup.conf"
    printf '127.0.0.1 localhost\n10.77.0.1 ctl\n' >"$dir/hosts"
    echo 1 >"$dir/serial"
    (umask 077; head -c 128 /dev/urandom >"$dir/munge.key")
    printf '#!/bin/sh\nexec cat "%s"\n' "$dir/munge.key" >"$dir/image/nodetide-munge-key"
    printf '#!/bin/sh\necho >/run/reboot\n' >"$dir/image/reboot"
    chmod +x "$dir"/image/{nodetide-munge-key,reboot}
    install "$(dirname "$0")/systemctl.sh" "$dir/image/systemctl"
    cc -shared -fPIC -o "$dir/hardware.so" "$(dirname "$0")/hardware.c"
}

change_root() {
    mount --bind "$LAB_ROOT" "$LAB_ROOT"
    mount --rbind /dev "$LAB_ROOT/dev"
    mkdir -p "$LAB_ROOT$dir" "$LAB_ROOT/.old"
    touch "$LAB_ROOT/etc/hosts"
    mount --bind "$dir" "$LAB_ROOT$dir"
    cd "$LAB_ROOT"
    pivot_root . .old
    hash -r
    mount -t proc proc /proc
    umount -l /.old
}

start_munge() {
    mkdir /run/munge
    munged --force --key-file="$dir/munge.key" --seed-file=/run/munge/seed --pid-file=/run/munge/pid \
        --log-file=/run/munge/log
}

# The machine's own MariaDB, in a mount namespace that change_root leaves as it is.
start_database() {
    local options=(--no-defaults --user=root --datadir="$dir/db" --skip-name-resolve --innodb-log-file-size=8M)
    mariadb-install-db "${options[@]}" >"$dir/log/mariadb-install.log" 2>&1
    unshare --mount mariadbd "${options[@]}" --socket="$dir/db/socket" --bind-address=127.0.0.1 --skip-grant-tables \
        >"$dir/log/mariadb.log" 2>&1 &
    await listens 3306
}

start_accounting() {
    install -m 600 /dev/stdin "$dir/slurmdbd.conf" <<CONF
DbdHost=localhost
SlurmUser=root
PidFile=/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
CONF
    slurmdbd -D >"$dir/log/slurmdbd.log" 2>&1 &
    await listens 6819
    await sacctmgr -i add cluster lab
}

start_controller() {
    setsid slurmctld -D >>"$dir/log/slurmctld.out" 2>&1 </dev/null &
    remember $! "$dir/ctl.pid"
    await listens 6817
    await sh -c 'scontrol ping | grep -q UP'
}

# What a machine writes to these folders goes to its own disk, and never to the host's.
mount_disk() {
    local disk=$dir/disks/$1 folder
    for folder in /etc /var/lib /var/log; do
        mkdir -p "$disk$folder" "$disk/work$folder"
        mount -t overlay -o "lowerdir=$folder,upperdir=$disk$folder,workdir=$disk/work$folder" overlay "$folder"
    done
    cp "$dir/hosts" /etc/hosts
    mkdir -p /etc/slurm /etc/systemd/system "$disk/spool"
    cp "$dir"/*.conf /etc/slurm
    mount --bind "$disk/spool" /run/slurmd
}

# The machine sees none of the host's disks. Its GPUs are the null device.
switch_on() {
    local name=$1 script=$2 topology memory_mib gpus=4 boot_seconds=0 index
    stated() { sed -n "s/^$1='\(.*\)'$/\1/p" "$script" | grep . || echo "$2"; }
    topology="pack:1 core:$(stated cpus 32) pu:1" memory_mib=$(($(stated memory_mib 8000) + 100))
    mount -t proc proc /proc
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir -p /run/dev /run/slurmd /run/systemd/system
    mkfifo /run/reboot
    mount_disk "$name"
    cp -a /dev/{null,zero,random,urandom,tty,fd,stdin,stdout,stderr} /run/dev
    mount --bind /run/dev /dev
    # shellcheck source=/dev/null
    [ ! -e "$dir/hardware" ] || . "$dir/hardware"
    for ((index = 0; index < gpus; index++)); do mknod "/dev/nvidia$index" c 1 3; done
    export HWLOC_SYNTHETIC=$topology LAB_MEMORY_MIB=$memory_mib LD_PRELOAD=$dir/hardware.so PATH=$dir/image:$PATH
    unset SLURM_CONF
    hostname "ip-$RANDOM"
    sleep "$boot_seconds"
}

# As the first process, this also reaps orphans.
live() { sleep 3600; }

case $verb in
start)
    gone "$dir/lab.pid" >/dev/null || die "a lab is running in $dir"
    mkdir -p "$dir"/{log,machines,disks,image,work}
    chmod 755 "$dir"
    chmod 1777 "$dir/work"
    install -m 755 "$0" "$self"
    write_config "$1"
    pid=$(isolate "$dir/log/lab.out" _controller "$dir")
    remember "$pid" "$dir/lab.pid"
    settled() { [ -e "$dir/ready" ] || gone "$dir/lab.pid"; }
    (await settled) || true
    [ -e "$dir/ready" ] || { finish "$dir/lab.pid"; die "did not start: $(tail -n 5 "$dir"/log/*.out)"; }
    ;;
_controller)
    mount -t proc proc /proc
    ip link set lo up
    if keeps_accounts; then start_database; fi
    if [ -n "${LAB_ROOT:-}" ]; then change_root; fi
    mount -t sysfs sysfs /sys
    mount -t tmpfs -o mode=755 tmpfs /run
    mount --bind "$dir/hosts" /etc/hosts
    mount -t tmpfs tmpfs "$dir/disks"
    # In memory, so that a busy disk cannot hold up the saving of it.
    mkdir /run/state
    echo "$dir" >/run/slurm-lab
    hostname ctl
    ip link add br0 address 02:77:00:00:00:01 type bridge
    ip addr add 10.77.0.1/16 dev br0
    ip link set br0 up
    start_munge
    if keeps_accounts; then start_accounting; fi
    start_controller
    touch "$dir/ready"
    live
    ;;
boot | static)
    inside || enter "$self" "$verb" "$dir" "$@"
    gone "$dir/machines/$1" >/dev/null || die "$1 is running"
    { flock 9; serial=$(($(<"$dir/serial") + 1)); echo $serial >"$dir/serial"; } 9<"$dir/machines"
    pid=$(isolate "$dir/log/machine-$1.out" _machine "$dir" "10.77.$((serial / 250)).$((serial % 250 + 1))" "$@")
    remember "$pid" "$dir/machines/$1"
    ip link add "v$serial" master br0 up type veth peer name eth0 netns "$pid"
    ;;
_machine)
    await ip addr add "$1/16" dev eth0
    ip link set lo up
    ip link set eth0 up
    shift
    # A reboot ends every process, undoes every mount and resets the uptime. User data runs only the first time.
    for boot in first later later later later; do
        uptime=$(cut -d. -f1 /proc/uptime)
        unshare --pid --mount --time --boottime "-$uptime" --fork --kill-child "$self" _system "$dir" "$boot" "$@"
        # Slurm knows a boot's time only to the second or two, and must see that it came after the order.
        sleep 3
    done
    ;;
_system)
    boot=$1 name=$2 script=${3:-}
    switch_on "$name" "${script:-/dev/null}"
    if [ -z "$script" ]; then
        hostname "$name"
        start_munge
        slurmd -b
    elif [ "$boot" = first ]; then
        sh "$script"
    else
        systemctl default
    fi
    read -r </run/reboot
    ;;
unplug) inside || enter "$self" unplug "$dir" "$@"; finish "$dir/machines/$1" ;;
halt) inside || enter "$self" halt "$dir" "$@"; finish "$dir/ctl.pid" "$1" ;;
revive) inside || enter "$self" revive "$dir"; start_controller ;;
run) enter "$@" ;;
stop) finish "$dir/lab.pid" ;;
*) die "unknown verb $verb" ;;
esac
