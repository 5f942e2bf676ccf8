#!/bin/bash
# Joins a real kubelet to a control plane of its own with a boot script, and prints the Node once it is Ready:
#
#   kubelet.sh BIN BOOT_SCRIPT
#
# It all runs in namespaces of its own, where the kernel's settings and the cgroups are read-only. So no pod can start.
set -eu
bin=$1 boot=$2
if [ $$ != 1 ]; then
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    unshare --map-root-user --net --mount --uts --pid --kill-child --mount-proc "$0" "$bin" "$boot" "$folder"
    exit
fi
cd "$3"
mkdir -p lab shims etc/{upper,work}
for path in /proc/sys $(findmnt -rn -t cgroup,cgroup2 -o TARGET); do
    mount --bind "$path" "$path"
    mount -o remount,bind,ro "$path"
done
mount -t overlay -o "lowerdir=/etc,upperdir=$PWD/etc/upper,workdir=$PWD/etc/work" overlay /etc
for path in /run /var/lib /var/log /usr/libexec; do mount -t tmpfs none $path; done
ip link set lo up
# The kubelet wants an address that is not a loopback one. This link leads nowhere.
ip link add eth0 type veth
ip address add 192.0.2.2/24 dev eth0
ip link set eth0 up

coproc servers { "$(dirname "$0")/lab/servers.sh" "$bin" "$PWD/lab"; }
read -r api <&"${servers[0]}"
call() { curl -qfsS --noproxy '*' --cacert lab/ca.crt -H "Authorization: Bearer $(<lab/admin.token)" "$api$1" "${@:2}"; }
publish() {
    call "/api/v1/namespaces/$1/configmaps" -o /dev/null -H 'Content-Type: application/yaml' \
        --data-binary "{metadata: {name: $2}, data: {$3: '$4'}}"
}
# kubeadm reads a document that starts with a brace as JSON, hence the tags.
publish kube-public cluster-info unused ""
publish kube-system kubeadm-config ClusterConfiguration \
    "!!map {apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.34.0}"
publish kube-system kubelet-config kubelet "!!map {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
    cgroupDriver: cgroupfs, cgroupsPerQOS: false, enforceNodeAllocatable: [none], failSwapOn: false,
    makeIPTablesUtilChains: false, localStorageCapacityIsolation: false, featureGates: {KubeletInUserNamespace: true}}"

mkdir -p /etc/cni/net.d
echo '{"cniVersion": "0.4.0", "name": "lab", "plugins": [{"type": "loopback"}]}' >/etc/cni/net.d/lab.conflist
printf 'version = 2\ndisabled_plugins = ["io.containerd.internal.v1.opt"]\n' >containerd.toml
containerd --config containerd.toml >containerd.log 2>&1 &

shim() { printf '#!/bin/sh\n%s\n' "$2" >"shims/$1" && chmod +x "shims/$1"; }
shim nodetide-join-config "cat $PWD/lab/admin.kubeconfig"
shim nodetide-provider-id "echo lab:///i-0123"
shim kubeadm "exec $bin/kubeadm \"\$@\" --ignore-preflight-errors=all"
# What systemd would do with the unit that comes with kubeadm.
shim systemctl "[ \"\$1\" = restart ] || [ \"\$1\" = start ] || exit 0
. /var/lib/kubelet/kubeadm-flags.env
$bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf \
    --config=/var/lib/kubelet/config.yaml --node-ip=192.0.2.2 \$KUBELET_KUBEADM_ARGS >>$PWD/kubelet.log 2>&1 &"

fail() { tail -n 20 boot.log kubelet.log >&2; exit 1; }
env -i PATH="$PWD/shims:$bin:/usr/bin:/bin" timeout 120 sh "$boot" >boot.log 2>&1 || fail
deadline=$((SECONDS + 120))
until call /api/v1/nodes | tee nodes.json | grep -q KubeletReady; do
    [ $SECONDS -lt $deadline ] || fail
    sleep 0.2
done
cat nodes.json
