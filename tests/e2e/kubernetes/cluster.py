"""A real Kubernetes cluster of one node, in a guest."""

import contextlib
import json
import secrets
import subprocess
from pathlib import Path

from guest_shell import guest_shell
from images import PAUSE, write_pause_image

from support.conda import conda_environment
from support.guest import PATH, clean_root
from support.profd import ROOT

CHART, MANIFEST = ROOT / "packaging/helm/profd", ROOT / "packaging/kubernetes/profd.yaml"
NODE_NAME = "node-1"
NODE_ADDRESS = "192.0.2.1"  # the guest has no link to the outside
PACKAGES = ["containerd", "runc", "containernetworking-plugins", "iproute2", "apparmor", "curl"]
HOURS = 3
# Its CPUs then seem faster, so the cluster's periodic work does not use them up.
CLOCK_RATE = 1 / 4

CONTAINERD = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = {systemd}
"""
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "bridge",
            "isDefaultGateway": True,
            "ipam": {"type": "host-local", "subnet": "10.85.0.0/24"},
        }
    ],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "tlsCertFile": "cluster.crt",
    "tlsPrivateKeyFile": "cluster.key",
    "resolvConf": "",
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "1Mi"},
    "runtimeRequestTimeout": "10m",
    "syncFrequency": "10s",  # how soon a changed Secret reaches a pod
}


def helm_program():
    return conda_environment("helm-4", ["kubernetes-helm=4"]) / "bin/helm"


def make_certificate(directory, name):
    """Gives its file and its key's. It dates from yesterday, as the guest's clock lags."""
    command = "faketime -f -1d openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    command += f" -subj /CN={name} -addext subjectAltName=IP:127.0.0.1,IP:{NODE_ADDRESS}"
    command += f" -keyout {name}.key -out {name}.crt"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return str(directory / f"{name}.crt"), str(directory / f"{name}.key")


def _write_credentials(directory):
    make_certificate(directory, "cluster")
    token = secrets.token_hex()
    (directory / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": "cluster.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (directory / "kubeconfig").write_text(json.dumps(config))


def _write_node_settings(directory, driver):
    systemd = json.dumps(driver == "systemd")
    (directory / "containerd.toml").write_text(CONTAINERD.format(pause=PAUSE, systemd=systemd))
    (directory / "network.conflist").write_text(json.dumps(NETWORK))
    (directory / "kubelet.json").write_text(json.dumps({**KUBELET, "cgroupDriver": driver}))


class Cluster:
    def __init__(self, shell, is_nested):
        self.shell, self.directory, self.is_nested = shell, shell.directory, is_nested

    def run(self, script, **options):
        return self.shell.run(script, **options).stdout

    def on_node(self, command):
        """Runs one command among the node's mounts and PIDs."""
        enter = 'nsenter --mount --pid --cgroup --wd=. --target "$(pgrep -xo containerd)" '
        return self.run(enter + command)

    def load_image(self, archive):
        self.on_node(f"ctr -n k8s.io images import {archive}")

    def apply(self, *objects):
        listing = {"apiVersion": "v1", "kind": "List", "items": objects}
        self.run(f"kubectl create --validate=false -f - <<'END'\n{json.dumps(listing)}\nEND")

    def get(self, path):
        """An object of the API. curl starts much faster than kubectl."""
        token = "Authorization: Bearer $(cut -d, -f1 tokens.csv)"
        url = f"https://127.0.0.1:6443{path}"
        return json.loads(self.run(f'curl -sS --cacert cluster.crt -H "{token}" "{url}"'))

    def pods(self, namespace):
        return self.get(f"/api/v1/namespaces/{namespace}/pods")["items"]


@contextlib.contextmanager
def running_cluster(directory, *, is_nested, shares=(), **guest):
    """A nested node is a container itself, and has the other of the two cgroup drivers."""
    packages = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"]
    programs = [conda_environment("kubernetes-1.34", packages) / "bin", helm_program().parent]
    _write_credentials(directory)
    _write_node_settings(directory, "cgroupfs" if is_nested else "systemd")
    env = {
        "PATH": ":".join(map(str, [PATH, *programs])),
        "KUBECONFIG": directory / "kubeconfig",
        "NODE_NAME": NODE_NAME,
        "NODE_ADDRESS": NODE_ADDRESS,
    }
    with guest_shell(
        directory,
        root=clean_root(PACKAGES),
        shares=[*shares, *(folder.parent for folder in programs)],
        env=env,
        memory="5G",
        clock_rate=CLOCK_RATE,
        timeout=HOURS * 3600,
        **guest,
    ) as shell:
        cluster = Cluster(shell, is_nested)
        script = Path(__file__).with_name("start_cluster.sh")
        cluster.run(f"{script} {'nested' if is_nested else 'plain'}")
        cluster.load_image(write_pause_image(directory))
        yield cluster
