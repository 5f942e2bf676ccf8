#!/bin/sh
# Joins a new instance to Slurm. Name this file as a cloud's `user_data`: nodetide fills in the values below.
#
# The image holds slurmd, munge and the cluster's slurm.conf. Jobs can read user data, so put no secret here. The
# munge key is in the image, or the image has a program that fetches it. Both of these are optional, and found by PATH:
#
#   nodetide-munge-key      prints the key, fetched with the instance's cloud identity
#   nodetide-health-check   mounts file systems, tests GPUs...; if it fails, the node never joins and is replaced
set -eu

name='{{name}}'
size='{{size}}'
cpus='{{cpus}}'
memory_mib='{{memory_mib}}'
scratch_mib='{{scratch_mib}}'
gpus='{{gpus}}'
gpu_type='{{gpu_type}}'
features='{{features}}'
spot='{{spot}}'

export PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/opt/slurm/sbin"
export SLURM_CONF="${SLURM_CONF:-/etc/slurm/slurm.conf}"

has() { command -v "$1" >/dev/null; }
under_systemd() { [ -d /run/systemd/system ]; }

start_munge() {
    if has nodetide-munge-key; then
        install -o munge -g munge -m 400 /dev/null /etc/munge/munge.key
        nodetide-munge-key >/etc/munge/munge.key
    fi
    if under_systemd; then
        systemctl restart munge
    else
        install -d -o munge -g munge /run/munge
        setpriv --reuid munge --regid munge --clear-groups munged
    fi
}

# An image's own gres.conf, such as one with AutoDetect=nvml, is kept.
describe_gpus() {
    gres_conf=$(dirname "$SLURM_CONF")/gres.conf
    [ ! -s "$gres_conf" ] || return 0
    for index in $(seq 0 $((gpus - 1))); do
        echo "Name=gpu${gpu_type:+ Type=$gpu_type} File=/dev/nvidia$index"
    done >"$gres_conf"
}

# The same hardware and features as the size's placeholders in `nodetide slurm-conf`. The node joins closed, and
# nodetide opens all the nodes of a job together.
node_line() {
    if [ "$spot" = true ]; then pool=nodetide-spot; else pool=nodetide; fi
    printf '%s' "State=DRAIN CPUs=$cpus Sockets=1 CoresPerSocket=$cpus ThreadsPerCore=1"
    printf '%s' " RealMemory=$memory_mib TmpDisk=$scratch_mib"
    [ "$gpus" -eq 0 ] || printf '%s' " Gres=gpu${gpu_type:+:$gpu_type}:$gpus"
    printf '%s' " Feature=$pool,instancetype=$size${gpu_type:+,gputype=$gpu_type}${features:+,$features}"
}

# slurmd -Z registers under the host's name.
hostname "$name"
start_munge
[ "$gpus" -eq 0 ] || describe_gpus
if has nodetide-health-check; then nodetide-health-check; fi

if under_systemd; then
    # The package's own unit would start a slurmd that is not dynamic.
    systemctl disable --now slurmd 2>/dev/null || true
    systemd-run --unit nodetide-slurmd --setenv "SLURM_CONF=$SLURM_CONF" --property Restart=on-failure \
        --property Delegate=yes --property KillMode=process --property TasksMax=infinity \
        --property LimitMEMLOCK=infinity --property LimitNOFILE=131072 \
        "$(command -v slurmd)" -D -Z --conf "$(node_line)"
else
    slurmd -Z --conf "$(node_line)"
fi
