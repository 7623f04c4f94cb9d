"""What `off-cpu = true` or `memory = true` adds to the daemon's cost and memory."""

import tempfile
import time
from pathlib import Path

from always_on.builds import BUILDS, report
from always_on.measure import watch
from always_on.profilers import Profd
from always_on.workloads import Workload, prepare
from support.cost import MIB
from support.daemon import Host

TARGETS = {"off_cpu": "4 MiB more", "memory": "0.05% more, to be on by default"}


def measure(key, builds, name, options):
    """All daemons run at once, so that each sees the same processes."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, Host() as host:
        host.run("mount", "-t", "tmpfs", "tmp", "/tmp")
        workload = Workload(name, host, prepare(), size=6)
        daemons = [
            Profd(host, Path(scratch), build, **{key: value})
            for build in builds
            for value in ("false", "true")
        ]
        with workload.running():
            time.sleep(options.warm_up)
            costs = [cost for cost, *_ in watch(daemons, workload.cpu_seconds, options.seconds)]
    print(f"{key} beside {name} (target: {TARGETS[key]})")
    for build, without, with_it in zip(builds, costs[::2], costs[1::2], strict=True):
        added = (with_it.memory - without.memory) / MIB
        report(build.name, f"adds {added:.1f} MiB", f"without: {without}", f"with: {with_it}")


def run_off_cpu(options):
    for name in options.workloads:
        measure("off_cpu", BUILDS, name, options)


def run_memory(options):
    for name in options.workloads:
        measure("memory", BUILDS[:1], name, options)
