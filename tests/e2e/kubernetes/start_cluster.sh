#!/bin/bash
# Starts a cluster of one node in a guest, from the files that cluster.py has put in this directory.
# Usage: start_cluster.sh plain|nested. Each part logs to logs/NAME.
set -euo pipefail
here=$(readlink -f "$0")
mkdir -p logs

start() {
    systemd-run --quiet --unit "$1" --same-dir -p Delegate=yes -E GOGC=400 \
        -E PATH -E KUBECONFIG -E NODE_ADDRESS -E NODE_NAME \
        -p "StandardOutput=append:$PWD/logs/$1" "${@:2}"
}

kubelet=(kubelet --config=kubelet.json --kubeconfig="$KUBECONFIG" --node-ip="$NODE_ADDRESS"
    --hostname-override="$NODE_NAME" --housekeeping-interval=5m)

# As in kind, the node has its own PIDs, mounts and state, and sees only its part of the cgroups.
if [[ $1 == inside ]]; then
    for folder in /var/lib /var/log; do
        mkdir -p /node$folder
        mount --bind /node$folder $folder
    done
    mount -t tmpfs run /run
    umount /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mount --make-rshared /
    mkdir /sys/fs/cgroup/init
    echo $$ >/sys/fs/cgroup/init/cgroup.procs
    sed 's/\w\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
    containerd --config containerd.toml &
    until [[ -S /run/containerd/containerd.sock ]]; do sleep 1; done
    "${kubelet[@]}" &
    wait
fi

systemctl disable --quiet --now containerd
ip address add "$NODE_ADDRESS" dev lo
modprobe -a bridge veth
mkdir -p /etc/cni/net.d
cp network.conflist /etc/cni/net.d/

start etcd etcd --data-dir=/run/etcd --logger=zap --log-level=error
start apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 \
    --advertise-address="$NODE_ADDRESS" --service-cluster-ip-range=10.96.0.0/24 \
    --tls-cert-file=cluster.crt --tls-private-key-file=cluster.key --token-auth-file=tokens.csv \
    --service-account-key-file=cluster.crt --service-account-signing-key-file=cluster.key \
    --service-account-issuer=https://127.0.0.1 --kubelet-preferred-address-types=InternalIP \
    --disable-admission-plugins=TaintNodesByCondition --enable-priority-and-fairness=false \
    --endpoint-reconciler-type=none --allow-privileged=false \
    --feature-gates=SizeBasedListCostEstimate=false # it needs a newer etcd than 3.4.16
if [[ $1 == nested ]]; then
    mkdir /sys/fs/cgroup/node
    start node unshare --pid --fork --mount-proc \
        sh -c "echo 0 >/sys/fs/cgroup/node/cgroup.procs && exec unshare --cgroup '$here' inside"
else
    start node containerd --config containerd.toml
fi
token=$(cut -d, -f1 tokens.csv)
until curl -sf --cacert cluster.crt --oauth2-bearer "$token" https://127.0.0.1:6443/readyz; do
    sleep 1
done

common=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0)
start controllers kube-controller-manager "${common[@]}" --root-ca-file=cluster.crt \
    --controllers=deployment,replicaset,daemonset,statefulset,job,serviceaccount,root-ca-cert-publisher
start scheduler kube-scheduler "${common[@]}"
[[ $1 == nested ]] || start kubelet "${kubelet[@]}"
