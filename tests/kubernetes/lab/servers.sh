#!/bin/bash
# A real control plane with no kubelet, on a loopback address of its own: servers.sh BIN FOLDER
#
# It prints the API's URL once that is ready. Then it obeys `stop` and `start` of the API server on standard input,
# printing the URL after each, and at the end of input ends the servers and removes FOLDER.
set -eu
bin=$1 folder=$2
cd "$folder"
address=127.$((($$ >> 16) + 1)).$((($$ >> 8) & 255)).$(($$ & 255))
api=https://$address:26443 etcd=http://$address:22379 peer=http://$address:22380
declare -A running

end() { kill -9 "${running[$1]}" && wait "${running[$1]}"; unset "running[$1]"; } 2>/dev/null
end_all() {
    set +e
    for server in "${!running[@]}"; do end "$server"; done
    rm -rf "$folder"
}
trap end_all EXIT

spawn() { "$bin/$1" "${@:2}" >>"$1.log" 2>&1 </dev/null & running[$1]=$!; }
await() {
    local deadline=$((SECONDS + 180))
    until curl -qfs -m 5 -o /dev/null --cacert ca.crt -H "Authorization: Bearer $token" "$1"; do
        [ $SECONDS -lt $deadline ] || { tail -n 20 ./*.log; echo "no answer from $1"; exit 1; } >&2
        sleep 0.2
    done
}

make_credentials() {
    local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
    "${new[@]}" -subj /CN=lab-ca -keyout ca.key -out ca.crt
    "${new[@]}" -subj /CN=lab -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
        -addext basicConstraints=critical,CA:FALSE -addext "subjectAltName=IP:$address"
    openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
    token=$(openssl rand -hex 16 | tee admin.token)
    echo "$token,admin,admin,system:masters" >tokens.csv
    cat >admin.kubeconfig <<YAML
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "$api", certificate-authority: "$folder/ca.crt"}}]
users: [{name: lab, user: {token: "$token"}}]
contexts: [{name: lab, context: {cluster: lab, user: lab, namespace: ops}}]
YAML
}

# Nothing here would lift the not-ready taint that TaintNodesByCondition gives to new nodes. MutatingAdmissionPolicies
# are on by default only in later versions.
start_api() {
    spawn kube-apiserver --bind-address="$address" --secure-port=26443 --advertise-address="$address" \
        --tls-cert-file=server.crt --tls-private-key-file=server.key --cert-dir=. --etcd-servers="$etcd" \
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 \
        --anonymous-auth=false --token-auth-file=tokens.csv --client-ca-file=ca.crt --authorization-mode=Node,RBAC \
        --disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection \
        --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true \
        --service-account-issuer=https://lab.invalid \
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
    await "$api/readyz"
}

start_controllers() {
    local client=(--kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=500 --kube-api-burst=1000)
    spawn kube-scheduler "${client[@]}"
    # No node lifecycle controller: without heartbeats it would mark every node unreachable.
    spawn kube-controller-manager "${client[@]}" --flex-volume-plugin-dir=flex --pvclaimbinder-sync-period=2s \
        --cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key \
        --controllers=disruption,serviceaccount,job,daemonset,replicaset,persistentvolume-binder,ephemeral-volume,csrapproving,csrsigning
}

make_credentials 2>openssl.log
spawn etcd --data-dir etcd --unsafe-no-fsync --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
await "$etcd/health"
start_api
start_controllers
await "$api/api/v1/namespaces/default/serviceaccounts/default"
echo "$api"

while read -r order; do
    if [ "$order" = stop ]; then
        # Left running, the other two would back off for up to a minute.
        for server in kube-apiserver kube-scheduler kube-controller-manager; do end $server || true; done
    else
        start_api
        start_controllers
    fi
    echo "$api"
done
