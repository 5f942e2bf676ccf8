#!/bin/sh
# Installs what tests/kubernetes needs, unless it is there: etcd, Kubernetes' servers, a kubelet and Helm from conda-forge into
# KUBERNETES_LAB (about 700 MB), the schemas of gangs from PyPI, and the rest from Debian, which takes root.
set -eu
prefix=${KUBERNETES_LAB:-${XDG_CACHE_HOME:-$HOME/.cache}/nodetide/kubernetes}

missing=
for pair in curl:curl openssl:openssl buildah:buildah systemd-analyze:systemd debootstrap:debootstrap \
    containerd:containerd ip:iproute2; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
if [ -n "$missing" ]; then
    apt-get update -q
    # The tests start their own containerd, so its package is told to start none.
    if [ ! -e /usr/sbin/policy-rc.d ]; then
        trap 'rm /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' | install /dev/stdin /usr/sbin/policy-rc.d
    fi
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $missing
fi

if [ ! -x "$prefix/bin/helm" ] || [ ! -x "$prefix/bin/kubelet" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "install/kubernetes.sh: micromamba is missing. Install it, or set KUBERNETES_LAB to a folder whose bin/" \
            "has etcd, kube-apiserver, kube-scheduler, kube-controller-manager, kubeadm, kubelet and helm." >&2
        exit 1
    fi
    micromamba create -qy -p "$prefix" --override-channels -c conda-forge \
        kubernetes-server=1.34 kubernetes-node=1.34 etcd=3.4 kubernetes-helm=4
fi

if [ ! -s "$prefix/gang-schemas.json" ]; then
    python3 -c 'import ensurepip' 2>/dev/null || { apt-get update -q && apt-get install -qy python3-venv; }
    sdks=$prefix/kubeflow-sdks
    python3 -m venv "$sdks"
    "$sdks/bin/pip" install -q --no-deps --no-compile kubeflow-training==1.9.4 kubeflow-trainer-api==2.3.0
    python3 "$(dirname "$0")/gang_schemas.py" "$sdks" >"$sdks/schemas.json"
    mv "$sdks/schemas.json" "$prefix/gang-schemas.json"
    rm -r "$sdks"
fi

# The base of the image that is tested. It is this machine's release, whose C library the binary was linked to.
if [ ! -d "$prefix/base-image" ]; then
    rm -rf "$prefix/base-image.part"
    debootstrap --variant=minbase "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$prefix/base-image.part" >/dev/null
    mv "$prefix/base-image.part" "$prefix/base-image"
fi
