"""profd and a Collector in the test's cluster, and what they have gathered."""

import json
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cluster import NODE_ADDRESS
from upload_backends import Collector

from support.pprof import decode_profile

KUBECTL = "kubectl -n profd"
# Anything can take minutes in the emulator.
PATIENCE = 1200


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(5)
    return value


def is_ready(pod):
    statuses = pod["status"].get("containerStatuses", [{}])
    return statuses[0].get("ready") and "deletionTimestamp" not in pod["metadata"]


class ProfdPod:
    """The DaemonSet's pod, once there is a ready one other than `replacing`."""

    def __init__(self, cluster, replacing=None):
        def find():
            pods = cluster.pods("profd")
            for pod in pods:
                status = pod["status"].get("containerStatuses", [{}])[0]
                assert not status.get("restartCount"), status
            old = replacing and replacing.name
            return [pod for pod in pods if is_ready(pod) and pod["metadata"]["name"] != old]

        (pod,) = eventually(find)
        self.cluster, self.name = cluster, pod["metadata"]["name"]
        self.url = f"http://{pod['status']['podIP']}:9466"

    def log(self):
        return self.cluster.run(f"{KUBECTL} logs {self.name}")

    def metric(self, name):
        text = self.cluster.run(f"curl -fsS {self.url}/metrics")
        return float(re.search(rf"^profd_{re.escape(name)} (.*)", text, re.M)[1])


def stored_profiles(cluster):
    """The node's profiles by their serial numbers, with those that wait for upload."""
    # The links stay as they are while profd moves files.
    link = "cd /var/lib; until rm -rf links; cp -al profd/v1 links; do :; done"
    with tempfile.TemporaryDirectory(dir=cluster.directory) as copy:
        cluster.on_node(f"sh -c '{link}; cp -r links {copy}'")
        files = {int(re.split("[_-]", path.name)[3]): path for path in Path(copy).rglob("cpu_*")}
        return {serial: decode_profile(files[serial].read_bytes()) for serial in sorted(files)}


@dataclass
class Received:
    time: int  # of its profile
    labels: dict[str, str]
    names: tuple[str, ...]
    count: int


class CollectorInGuest:
    def __init__(self, cluster, program):
        self.cluster, self.program, self.outputs = cluster, program, []

    def start(self, **http):
        folder = self.cluster.directory / f"collector-{len(self.outputs)}"
        folder.mkdir()
        self.outputs.append(Collector(folder, endpoint=f"{NODE_ADDRESS}:4318", **http).output)
        flags = "--config=file:config.yaml --feature-gates=service.profilesSupport"
        self.cluster.run(
            f"cd {folder}; systemd-run --quiet --unit collector --same-dir"
            f" -p StandardOutput=file:{folder}/log {self.program} {flags}"
        )

    def stop(self):
        self.cluster.run("systemctl stop collector")

    def samples(self):
        """A request that came again, as its answer was lost, counts once."""
        texts = (path.read_text() for path in self.outputs if path.exists())
        for line in {line for text in texts for line in text.split("\n")[:-1]}:
            request = json.loads(line)
            tables = request["dictionary"]
            for resource in request["resourceProfiles"]:
                labels = Collector.labels(tables["stringTable"], resource)
                (profile,) = resource["scopeProfiles"][0]["profiles"]
                for sample in profile["samples"]:
                    names = Collector.names(tables, sample["stackIndex"])
                    value = int(sample["values"][0])
                    yield Received(int(profile["timeUnixNano"]), labels, names, value)
