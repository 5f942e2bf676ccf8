#!/bin/bash
# The second tier of tests: those that need root or a real server. Run it as root on Debian 12, on a machine that may
# have packages installed. Arguments go to the test programs, such as a name to filter by.
#
# With SLURM_SUITE=trixie, only the Slurm tests run, on the Slurm of that Debian release (24.11). Its root file system
# is built once, in LAB_ROOT (default /var/tmp/nodetide-SUITE).
set -eu
cd "$(dirname "$0")/.."
[ "$(id -u)" = 0 ] || { echo "real-servers.sh: run this as root" >&2; exit 1; }
export DEBIAN_FRONTEND=noninteractive

slurm=(slurmctld slurmd slurmdbd slurm-client munge iproute2 procps hostname e2fsprogs mpich)
packages=("${slurm[@]}" mariadb-server curl python3-venv jq libmpich-dev chromium nginx-light prometheus parallel ${SLURM_SUITE:+debootstrap})

is_installed() { [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; }

# The tests start their own servers, so the packages are told to start none.
install_packages() (
    local root=$1 policy=${1%/}/usr/sbin/policy-rc.d
    shift
    if [ ! -e "$policy" ]; then
        trap 'rm "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$policy"
    fi
    chroot "$root" apt-get update -q
    chroot "$root" apt-get install -qy --no-install-recommends "$@"
)

for package in "${packages[@]}"; do
    is_installed "$package" || { install_packages / "${packages[@]}"; break; }
done

# The Slurm tests mostly wait for its timers, so more of them run at once than there are cores.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-6}
if [ -z "${SLURM_SUITE:-}" ]; then
    tests/install/ec2.sh
    tests/install/clouds.sh
    tests/install/kubernetes.sh
    tests/install/web.sh
    # The tests of cgroup v1 need its freezer, which newer systems do not mount.
    [ -d /sys/fs/cgroup/freezer ] || set -- --skip cgroup_v1 "$@"
    exec cargo test --workspace --no-fail-fast -- --ignored --skip not_applicable "$@"
fi

export LAB_ROOT=${LAB_ROOT:-/var/tmp/nodetide-$SLURM_SUITE}
[ -x "$LAB_ROOT/usr/bin/apt-get" ] || debootstrap --variant=minbase "$SLURM_SUITE" "$LAB_ROOT"
[ -x "$LAB_ROOT/usr/bin/mpiexec.hydra" ] || install_packages "$LAB_ROOT" "${slurm[@]}"
exec cargo test --test slurm -- --ignored "$@"
