"""Lays out the cgroups and files that a kubelet and containerd keep, without running either.

tests/e2e/kubernetes runs the real ones.
"""

import hashlib
import json
import uuid

ENTER = 'mkdir -p "$0" && echo $$ >"$0/cgroup.procs" && exec "$@"'
TASKS = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"


class Node:
    def __init__(self, host, cgroup):
        self._host, self._cgroup = host, cgroup
        for folder in ("/run", "/var/log", "/var/lib"):
            host.run("mount", "-t", "tmpfs", "state", folder)

    def container(self, path, restarts=0, image="registry.example:5000/shop/app:1.2"):
        """Describes NAMESPACE/POD/CONTAINER, or leaves that out for an image of None."""
        namespace, pod, name = path.split("/")
        uid = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{pod}")).replace("-", "_")
        identity = hashlib.sha256(f"{path} {restarts}".encode()).hexdigest()
        notes = {"sandbox-namespace": namespace, "sandbox-name": pod, "container-name": name}
        notes["image-name"] = image
        notes = {f"io.kubernetes.cri.{key}": value for key, value in notes.items()}
        file = self._host.path(f"{TASKS}/{identity}/config.json")
        if image:
            file.parent.mkdir(parents=True)
            file.write_text(json.dumps({"annotations": notes}))
        place = f"kubepods.slice/kubepods-pod{uid}.slice/cri-containerd-{identity}.scope"
        return Container(identity, self._cgroup / place, file)


class Container:
    def __init__(self, identity, cgroup, description):
        self.id, self.cgroup, self.description = identity, cgroup, description
        self.prefix = ["sh", "-c", ENTER, cgroup]
