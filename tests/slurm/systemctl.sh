#!/bin/bash
# Stands for systemd on a lab's machine, where the real one would need the host's cgroups. It starts munge, and units
# by their Environment and ExecStart lines. `systemctl default` starts what is enabled, as a boot does.
set -eu
wanted=/etc/systemd/system/multi-user.target.wants

start() {
    { sed -n 's/^Environment=//p' "$1"; sed -n 's/^ExecStart=//p' "$1"; } |
        xargs env -i "HWLOC_SYNTHETIC=$HWLOC_SYNTHETIC" "LAB_MEMORY_MIB=$LAB_MEMORY_MIB" "LD_PRELOAD=$LD_PRELOAD" &
}

case $* in
'restart munge')
    install -d -o munge -g munge /run/munge
    setpriv --reuid munge --regid munge --clear-groups munged
    ;;
'disable --now slurmd') ;;
'enable --now --no-block '*)
    mkdir -p $wanted
    ln -sf "../$4.service" $wanted
    start "$wanted/$4.service"
    ;;
default) for unit in "$wanted"/nodetide*; do start "$unit"; done ;;
*) echo "systemctl $*: not in the lab" >&2; exit 1 ;;
esac
