"""The memory that `off-cpu = true` adds to the daemon."""

import tempfile
import time
from pathlib import Path

from always_on.builds import BUILDS, report
from always_on.measure import watch
from always_on.profilers import Profd
from always_on.workloads import Workload, prepare
from support.cost import MIB
from support.daemon import Host


def measure(name, options):
    """All daemons run at once, so that each sees the same processes."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, Host() as host:
        host.run("mount", "-t", "tmpfs", "tmp", "/tmp")
        workload = Workload(name, host, prepare(), size=6)
        daemons = [
            Profd(host, Path(scratch), build, off_cpu=value)
            for build in BUILDS
            for value in ("false", "true")
        ]
        with workload.running():
            time.sleep(options.warm_up)
            costs = [cost for cost, *_ in watch(daemons, workload.cpu_seconds, options.seconds)]
    print(f"off-CPU beside {name} (target: 4 MiB more)")
    for build, without, with_it in zip(BUILDS, costs[::2], costs[1::2], strict=True):
        added = (with_it.memory - without.memory) / MIB
        report(build.name, f"adds {added:.1f} MiB", f"without: {without}", f"with: {with_it}")


def run(options):
    for name in options.workloads:
        measure(name, options)
