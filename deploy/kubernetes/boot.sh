#!/bin/sh
# Joins a new instance to a kubeadm cluster. Name this file as a cloud's `user_data`: nodetide fills in the values below.
#
# The image holds a container runtime, the kubelet and kubeadm 1.31 or later. Pods can read user data, so put no secret
# here. The image has these programs instead, found by PATH:
#
#   nodetide-join-config    prints a kubeconfig with the cluster's address, its CA and a bootstrap token, fetched with
#                           the instance's cloud identity
#   nodetide-health-check   optional; if it fails, the node never joins and is replaced
set -eu

name='{{name}}'
# Labels and taints. A node must register with them, or pods could land before they are there.
features='{{features}}'

export PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin"

labels='' taints=''
for feature in $(echo "$features" | tr , ' '); do
    case $feature in
        *:*)
            pair=${feature%:*}
            key=${pair%%=*}
            value=${pair#"$key"}
            taints="${taints:+$taints, }{key: '$key', value: '${value#=}', effect: ${feature##*:}}"
            ;;
        *=*) labels=${labels:+$labels,}$feature ;;
        *) labels=${labels:+$labels,}$feature=true ;;
    esac
done

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
nodetide-join-config >"$folder/kubeconfig"
cat >"$folder/join.yaml" <<YAML
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  file: {kubeConfigPath: '$folder/kubeconfig'}
nodeRegistration:
  name: '$name'
  taints: [$taints]
  kubeletExtraArgs: [{name: node-labels, value: '$labels'}]
YAML

if command -v nodetide-health-check >/dev/null; then nodetide-health-check; fi
kubeadm join --config "$folder/join.yaml"
