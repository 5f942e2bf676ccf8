#!/bin/sh
# Joins a new instance to a kubeadm cluster. Name this file as a cloud's `user_data`: nodetide fills in the values below.
#
# The image holds a container runtime, the kubelet and kubeadm 1.31 or later. Pods can read user data, so put no secret
# here. The image has these programs instead, found by PATH:
#
#   nodetide-join-config    prints a kubeconfig with the cluster's address, its CA and a bootstrap token, fetched with
#                           the instance's cloud identity
#   nodetide-provider-id    only if the cluster has a cloud controller: prints the instance's provider id, such as
#                           openstack:///UUID. Without it, the controller may delete a new Node that it does not know
#   nodetide-health-check   optional; if it fails, the node never joins and is replaced
set -eu

name='{{name}}'
# A node must register with these, or pods could land before they are there.
labels='{{labels}}'
taints='{{taints}}'

export PATH="$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin"

taint_list=''
for taint in $(echo "$taints" | tr , ' '); do
    pair=${taint%:*}
    key=${pair%%=*}
    value=${pair#"$key"}
    taint_list="${taint_list:+$taint_list, }{key: '$key', value: '${value#=}', effect: ${taint##*:}}"
done

cloud_flags=''
if command -v nodetide-provider-id >/dev/null; then
    provider_id=$(nodetide-provider-id)
    cloud_flags=", {name: cloud-provider, value: external}, {name: provider-id, value: '$provider_id'}"
fi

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
  taints: [$taint_list]
  kubeletExtraArgs: [{name: node-labels, value: '$labels'}$cloud_flags]
YAML

if command -v nodetide-health-check >/dev/null; then nodetide-health-check; fi
kubeadm join --config "$folder/join.yaml"
