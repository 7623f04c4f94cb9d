"""The daemon under the processes, binaries and samples of a host with 256 CPUs."""

import os
import tempfile
import time
from pathlib import Path

from always_on.builds import BUILDS, comparison, report
from always_on.measure import describe, watch
from always_on.prepared import distinct_binaries
from always_on.profilers import FREQUENCY, Profd, total
from support.cost import cpu_seconds
from support.daemon import Host
from support.profd import wait_until

PROCESSES, BINARIES, CPUS = 5000, 2000, 256
DEFAULT_MAX_CPU_PERCENT = 1
# The CPUs are not busy all the time, and an idle one gives no samples.
FREQUENCY_MARGIN = 1.15
START_ALL = """
    for place in $(seq 0 $(($2 - 1))); do "$0/relay$((place % $3))" "$1/board" $place $2 & done
    touch "$1/started"; wait"""


def measure(build, host, directory, workload, options):
    times = CPUS * options.load / os.cpu_count()
    settings = {"frequency": round(FREQUENCY_MARGIN * FREQUENCY * times)}
    settings |= build.ceiling(DEFAULT_MAX_CPU_PERCENT * times)
    profd = Profd(host, directory, build, options.nice, **settings)
    time.sleep(options.warm_up)
    ((cost, first, last),) = watch([profd], lambda: cpu_seconds(workload), options.seconds)
    output = profd.output(first, last)
    settings["nice"] = os.getpriority(os.PRIO_PROCESS, profd.pid)
    profd.daemon.kill()
    early = (f"{total(first, f'{what}_samples')} {what}" for what in ("lost", "thinned"))
    return cost, [
        ", ".join(f"{key} {value}" for key, value in settings.items()),
        cost,
        cost.for_each(output.samples),
        f"{output.samples / options.seconds:.0f} samples a second, "
        f"{cost.seconds / options.seconds:.2%} of one CPU",
        describe(output, options.seconds),
        output.remark,
        f"in the warm-up: {', '.join(early)}",
    ]


def run(options):
    """The builds take turns, as each must meet all the binaries by itself."""
    processes, count = round(PROCESSES * options.load), round(BINARIES * options.load)
    binaries = distinct_binaries(max(BINARIES, count))
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, Host() as host:
        directory = Path(scratch)
        # Spare batons keep a CPU from going idle between two turns.
        host.run(binaries / "relay", directory / "board", processes, 2 * os.cpu_count(), "start")
        shell = host.spawn("sh", "-c", START_ALL, binaries, directory, processes, count)
        wait_until((directory / "started").exists, timeout=300)

        print(f"{processes} processes of {count} binaries (targets: 15 µs, 96 MiB, none lost)")
        ours = None
        for build in BUILDS:
            cost, lines = measure(build, host, directory, shell.pid, options)
            report(build.name, *lines, ours and comparison(ours, cost))
            ours = ours or cost
