"""What a week of profiles takes on disk."""

import os
import shutil
import tempfile
import time
from pathlib import Path

from always_on.workloads import Workload, prepare
from support.cost import MIB
from support.daemon import Daemon, Host


def record_an_hour(host, directory, cpus):
    """360 profiles, each with as many samples as ten seconds of that many busy CPUs give."""
    host.run("mount", "-t", "tmpfs", "tmp", "/tmp")
    workloads = [Workload(name, host, prepare(), size=6) for name in ("services", "compile-c")]
    with workloads[0].running(), workloads[1].running():
        before = sum(workload.cpu_seconds() for workload in workloads)
        time.sleep(5)
        cpus_busy = (sum(workload.cpu_seconds() for workload in workloads) - before) / 5
        daemon = Daemon(host, directory, interval="1s", frequency=round(190 * cpus / cpus_busy))
        time.sleep(361)
    samples = daemon.metrics()['samples_total{profile="cpu"}']
    daemon.stop()
    print(f"one hour, with the samples of {samples / 19 / 3610:.1f} busy CPUs:")
    return daemon.files()[:360]


def measure_week(cpus, directory):
    with Host() as host:
        store = directory / "store/v1"
        files = [store / path.name for path in record_an_hour(host, directory, cpus)]
    originals = store.rename(directory / "originals")

    total = 0
    for step, age, hours in [("raw", 0, 1), ("1m", 3, 5), ("10m", 8, 18), ("1h", 26, 144)]:
        shutil.rmtree(store, ignore_errors=True)
        store.mkdir()
        start = (time.time() // 3600 - age) * 3600
        for index, file in enumerate(files):
            when = time.strftime("%Y%m%dT%H%M%S", time.gmtime(start + 10 * index))
            name = f"cpu_{when}.000Z_10000ms_{index + 1}-{index + 1}_raw.pb.gz"
            os.link(originals / file.name, store / name)
        # Profiles age only by the time that is recorded after them.
        later = store / f"cpu_{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}.000Z"
        later = later.with_name(f"{later.name}_{age * 3600_000}ms_361-361_1h.pb.gz")
        later.touch()
        with Host() as host:
            daemon = Daemon(host, directory, interval="1h", frequency=1)
            while age and any(store.glob("*_raw.pb.gz")):
                time.sleep(1)
            metrics = daemon.metrics()
        size, cpu = metrics["store_bytes"] / MIB, metrics['cpu_seconds_total{process="daemon"}']
        total += size * hours
        count = metrics["store_files"] - 1
        print(f"  {step:>3}: {count:.0f} files, {size:.1f} MiB, {cpu:.1f} s of CPU")
    print(f"a week: {total:.0f} MiB (target 1024)")


def run(options):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        measure_week(options.cpus, Path(scratch))
