#!/bin/sh
# Joins a new instance to Slurm. Name this file as a cloud's `user_data`: nodetide fills in the values below.
#
# The image holds Slurm, munge and the cluster's slurm.conf. Jobs can read user data, so put no secret here. The munge
# key is in the image, or the image has a program that fetches it. Both programs are optional, and found by PATH:
#
#   nodetide-munge-key      prints the key, fetched with the instance's cloud identity
#   nodetide-health-check   mounts file systems, tests GPUs...; if it fails, the node never joins and is replaced
set -eu
umask 022

name='{{name}}'
size='{{size}}'
cpus='{{cpus}}'
memory_mib='{{memory_mib}}'
scratch_mib='{{scratch_mib}}'
gpus='{{gpus}}'
gpu_type='{{gpu_type}}'
features='{{features}}'
spot='{{spot}}'

export PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/opt/slurm/sbin:/opt/slurm/bin"
site_conf=${SLURM_CONF:-/etc/slurm/slurm.conf}
site_dir=$(dirname "$site_conf")
label=nodetide-scratch

has() { command -v "$1" >/dev/null; }
under_systemd() { [ -d /run/systemd/system ]; }
say() { echo "nodetide: $*" >&2; }
least() { echo $(($1 < $2 ? $1 : $2)); }

# This node's own Slurm configuration goes here, so the image's files stay as they are and may be shared.
if under_systemd; then own_dir=/var/lib/nodetide-node; else own_dir=/run/nodetide-node; fi

# Prints a configuration file without its comments, and with the files that it includes.
expanded() (
    cd "$site_dir"
    sed 's/#.*//' "$1" | while read -r first rest || [ -n "$first" ]; do
        case $first in [Ii][Nn][Cc][Ll][Uu][Dd][Ee]) expanded "$rest" ;; *) echo "$first $rest" ;; esac
    done
)
setting() { expanded "$site_conf" | sed -n "s/^$1 *= *\"\{0,1\}\([^ \"]*\).*/\1/Ip" | tail -n 1; }
tmp_fs() { setting TmpFS | grep . || echo /tmp; }
mib_of_fs() { df -Pk "$1" | awk 'NR == 2 { print int($2 / 1024) }'; }

# The static name too, or systemd puts the cloud's back when the network is reconfigured.
set_host_name() {
    if under_systemd; then echo "$name" >/etc/hostname; fi
    hostname "$name"
}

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

# slurmd dies without the device files, which exist only once something has used the driver.
wait_for_gpus() {
    has nvidia-smi || return 0
    for _ in $(seq 60); do
        if nvidia-smi >/dev/null && [ -e "/dev/nvidia$((gpus - 1))" ]; then return; fi
        sleep 2
    done
    say "the $gpus GPUs did not appear"
    return 1
}

# Prints "MIB DEVICE" for each disk that holds nothing at all, the smallest first.
blank_disks() {
    for disk in /dev/nvme*n[0-9] /dev/nvme*n[0-9][0-9] /dev/sd[a-z] /dev/vd[a-z] /dev/xvd[a-z]; do
        # A link is another name of a disk in this list.
        if [ ! -b "$disk" ] || [ -L "$disk" ]; then continue; fi
        blkid -p "$disk" >/dev/null || [ $? != 2 ] || echo "$(($(blockdev --getsize64 "$disk") / 1048576)) $disk"
    done | sort -n | grep -v '^0 ' || true
}

# The smallest blank disk that is large enough, or else all of them as one.
format_scratch() {
    disks=$(blank_disks)
    disk=$(echo "$disks" | awk -v need="$scratch_mib" '$1 >= need { print $2; exit }')
    count=$(echo "$disks" | grep -c .) || return 0
    if [ -z "$disk" ] && [ "$count" -gt 1 ] && has mdadm; then
        disk=/dev/md0
        echo "$disks" | cut -d' ' -f2 | xargs mdadm --create "$disk" --run --level=0 --raid-devices="$count"
    fi
    disk=${disk:-$(echo "$disks" | awk 'END { print $2 }')}
    mkfs.ext4 -q -L "$label" -m 0 -O ^has_journal -E nodiscard "$disk"
}

formatted_scratch() {
    find /dev -maxdepth 1 -type b -exec blkid -c /dev/null -o device -t "LABEL=$label" {} + | head -n 1
}

mount_scratch() {
    folder=$(tmp_fs)
    mkdir -p "$folder"
    [ -n "$(formatted_scratch)" ] || format_scratch
    disk=$(formatted_scratch)
    if [ -n "$disk" ]; then
        # With minixdf the file system has the size of its disk, which is what the size's `scratch` states.
        findmnt "$disk" >/dev/null || mount -o minixdf,noatime "$disk" "$folder"
    elif mountpoint -q /mnt && [ "$(mib_of_fs "$folder")" -lt "$(least "$scratch_mib" "$(mib_of_fs /mnt)")" ]; then
        # cloud-init mounts a machine's own disk here if it came formatted, as on Azure.
        mkdir -p /mnt/scratch
        mount --bind /mnt/scratch "$folder"
    else
        return 0
    fi
    chmod 1777 "$folder"
}

# Detecting NVIDIA GPUs would tie each to some of the cores, which Slurm refuses unless the real sockets are declared.
write_gres_conf() {
    if [ -s "$site_dir/gres.conf" ] && ! expanded gres.conf | grep -qi 'AutoDetect *= *nv'; then return; fi
    rm -f "$own_dir/gres.conf"
    for index in $(seq 0 $((gpus - 1))); do
        echo "Name=gpu${gpu_type:+ Type=$gpu_type} File=/dev/nvidia$index"
    done >"$own_dir/gres.conf"
}

# Slurm knows the nodes' addresses, and DNS does not. So before a job starts, this adds them to /etc/hosts. Since 24.05
# Slurm runs several prologs; before that ours takes the place of the site's, and has to run it.
write_prolog() {
    site_prolog=
    case $(slurmd -V) in *' 2'[23].*) site_prolog=$(setting Prolog) ;; esac
    install -m 755 /dev/stdin "$own_dir/prolog" <<PROLOG
#!/bin/sh
(
    export PATH='$PATH' SLURM_CONF='$site_conf'
    umask 077
    exec 9>/run/nodetide-hosts-lock
    flock 9
    is_known() { grep -qF " \$1 # nodetide" /etc/hosts; }
    missing=\${SLURM_HET_JOB_ID-}
    for node in \$(scontrol show hostnames "\$SLURM_NODELIST"); do is_known "\$node" || missing=yes; done
    [ -n "\$missing" ] && nodes=\$(timeout 20 sinfo -ahN -o '%o %N %f') || exit 0
    hosts=\$(grep -v '# nodetide\$' /etc/hosts; echo "\$nodes" | sort -u |
        awk '\$1 != \$2 && \$3 ~ /(^|,)nodetide(-spot)?(,|\$)/ { print \$1, \$2, "# nodetide" }')
    # Written over and then cut, so that a running job never finds the file empty.
    echo "\$hosts" 1<>/etc/hosts
    truncate -s "\$(echo "\$hosts" | wc -c)" /etc/hosts
)
for prolog in $site_prolog; do "\$prolog" || exit; done
PROLOG
}

write_slurm_conf() {
    rm -rf "$own_dir"/*.conf
    find "$site_dir/" -mindepth 1 -maxdepth 1 ! -name slurm.conf ! -name prolog -exec ln -sft "$own_dir" {} +
    printf 'Include %s\nProlog=%s\n' "$site_conf" "$own_dir/prolog" >"$own_dir/slurm.conf"
    [ "$gpus" -eq 0 ] || write_gres_conf
    write_prolog
}

# Once in each boot. Some clouds run user data at every boot, while the unit starts.
prepare() (
    flock 9
    [ ! -e /run/nodetide-prepared ] || exit 0
    install -d -m 755 "$own_dir"
    set_host_name
    start_munge 9>&-
    [ "$gpus" -eq 0 ] || wait_for_gpus
    if has nodetide-health-check; then nodetide-health-check 9>&-; fi
    [ "$scratch_mib" -eq 0 ] || mount_scratch
    write_slurm_conf
    touch /run/nodetide-prepared
) 9>/run/nodetide-lock

# As the size's placeholders in `nodetide slurm-conf`, but with no more memory and scratch than the machine has, or
# Slurm would refuse the node. The memory found varies a little from boot to boot.
hardware() {
    if ! setting SlurmdParameters | grep -qi config_overrides; then
        found_mib=$(slurmd -C | sed -n 's/.*RealMemory=\([0-9]*\).*/\1/p')
        memory_mib=$(least "$memory_mib" $((found_mib - 32)))
        [ "$scratch_mib" -eq 0 ] || scratch_mib=$(least "$scratch_mib" "$(mib_of_fs "$(tmp_fs)")")
    fi
    printf '%s' "CPUs=$cpus Sockets=1 CoresPerSocket=$cpus ThreadsPerCore=1 RealMemory=$memory_mib TmpDisk=$scratch_mib"
    [ "$gpus" -eq 0 ] || printf '%s' " Gres=gpu${gpu_type:+:$gpu_type}:$gpus"
}

# The node joins drained, and nodetide opens all the nodes of a job together.
run_slurmd() {
    if [ "$spot" = true ]; then pool=nodetide-spot; else pool=nodetide; fi
    node="State=DRAIN $(hardware)"
    node="$node Feature=$pool,instancetype=$size${gpu_type:+,gputype=$gpu_type}${features:+,$features}"
    say "joining as $name with $node"
    export SLURM_CONF="$own_dir/slurm.conf"
    exec "$(command -v slurmd)" "$@" -Z -N "$name" --conf "$node"
}

# The unit runs a copy of this script, so that the node comes back from `scontrol reboot`.
install_unit() {
    install -m 700 "$0" "$own_dir/boot.sh"
    cat >/etc/systemd/system/nodetide-slurmd.service <<UNIT
[Unit]
Description=slurmd, as a node of nodetide
Wants=network-online.target
After=network-online.target remote-fs.target munge.service

[Service]
Environment="PATH=$PATH" "SLURM_CONF=$site_conf"
ExecStart=/bin/sh $own_dir/boot.sh unit
Restart=on-failure
RestartSec=5
Delegate=yes
KillMode=process
TasksMax=infinity
LimitMEMLOCK=infinity
LimitNOFILE=131072
LimitSTACK=infinity

[Install]
WantedBy=multi-user.target
UNIT
    # The package's own unit would start a slurmd that is not dynamic.
    systemctl disable --now slurmd 2>/dev/null || true
    systemctl enable --now --no-block nodetide-slurmd
}

prepare
if [ "${1-}" = unit ]; then
    run_slurmd -D
elif under_systemd; then
    install_unit
else
    run_slurmd
fi
