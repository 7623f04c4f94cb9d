"""What one Kubernetes node sends to a backend, from which docs/rollout.md works out a fleet's."""

import gzip
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from always_on.profilers import FREQUENCY
from always_on.week import INTERVAL_SECONDS
from always_on.workloads import Workload, prepare
from support.daemon import Daemon, Host
from support.pods import Node
from support.receiver import Receiver
from support.service import own_cgroup

CONTAINERS = 28
PROTOCOLS = ("pyroscope", "parca", "otlp", "http")
# A higher frequency gives a small machine the samples of so many busy CPUs.
LARGER_HOSTS = (16, 64)


class Pods:
    """Stands in for a Host, and starts each command in a pod of its own."""

    def __init__(self, host: Host, cgroup: Path) -> None:
        self._host, self._node, self.count = host, Node(host, cgroup), 0

    def spawn(self, *command: object, **options: object) -> object:
        self.count += 1
        container = self._node.container(f"shop/service{self.count}-7d9c6b5f84-x2x7q/app")
        return self._host.spawn(*container.prefix, *command, **options)


def describe(requests: list, profiles: float) -> tuple[str, float]:
    """The figures of an average profile, and the busy CPUs that its samples stand for."""
    series = [one for request in requests for one in request.series]
    sent = sum(len(request.body) for request in requests)
    plain = sum(one.size for one in series) or sum(len(gzip.decompress(r.body)) for r in requests)
    label_sets = {frozenset(one.labels.items()) for one in series}
    kinds = {kind for one in series for kind in one.profile.sample_types}
    counted = (one.profile for one in series if one.profile.sample_types[0][1] == "count")
    cpus = sum(profile.total() for profile in counted) / profiles / FREQUENCY / INTERVAL_SECONDS
    text = f"{sent / profiles / 1024:6.1f} KiB sent, {plain / profiles / 1024:6.1f} uncompressed, "
    text += f"{len(requests) / profiles:.1f} requests, {len(label_sets)} label sets of "
    return text + f"{len(kinds)} sample types, {cpus:.1f} busy CPUs", cpus


def work(workloads: list[Workload], seconds: float) -> None:
    """In turns, so that each container gets its share however few CPUs there are."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for workload in workloads:
            workload.time_round()


def measure(
    host: Host, workloads: list[Workload], scratch: str, profiles: int, **settings: object
) -> float:
    """One daemon for each protocol, all at once. Gives the busy CPUs that the last one saw."""

    def delivered(daemon: Daemon) -> float:
        return daemon.metrics()['uploads_total{result="delivered"}']

    with ExitStack() as stack:
        runs = []
        for protocol in PROTOCOLS:
            receiver = stack.enter_context(Receiver().start())
            own = {"upload": receiver.url, "protocol": protocol, "exclude_comm": "profd"}
            folder = Path(tempfile.mkdtemp(dir=scratch))
            runs.append((protocol, receiver, Daemon(host, folder, interval="", **own, **settings)))
        # For each daemon, the requests that it had made by the end of its Nth profile. The first
        # profile that is seen only marks the start.
        ends: list[dict[float, int]] = [{} for _ in runs]
        while not all(seen and max(seen) - min(seen) >= profiles for seen in ends):
            for seen, (_, receiver, daemon) in zip(ends, runs, strict=True):
                if count := delivered(daemon):
                    seen.setdefault(count, len(receiver.requests))
            work(workloads, 0.5)
        for _, _, daemon in runs:
            daemon.stop()
    for seen, (protocol, receiver, _) in zip(ends, runs, strict=True):
        first, last = min(seen), max(seen)
        text, cpus = describe(receiver.requests[seen[first] : seen[last]], last - first)
        print(f"  {protocol:9} {text}", flush=True)
    return cpus


def run(options: object) -> None:
    profiles, programs = options.seconds // INTERVAL_SECONDS, prepare()
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp"))
        cgroup, host = stack.enter_context(own_cgroup()), stack.enter_context(Host())
        host.run("mount", "-t", "tmpfs", "tmp", "/tmp")
        pods, workloads = Pods(host, cgroup), []
        while pods.count < CONTAINERS:
            workloads += [Workload(name, pods, programs, 1) for name in ("services", "runtimes")]
        work(workloads, options.warm_up)
        print(f"{pods.count} containers; a profile at the defaults:")
        busy = measure(host, workloads, scratch, profiles, frequency="", max_cpu="")
        for cpus in LARGER_HOSTS:
            frequency = round(FREQUENCY * cpus / busy)
            print(f"at {frequency} Hz, for about {cpus} busy CPUs:")
            measure(host, workloads, scratch, profiles, frequency=frequency)
