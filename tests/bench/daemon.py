"""What `profd run` costs at its defaults with all CPUs busy, and what a week takes on disk.

Usage, as root: /usr/bin/python3 tests/bench/daemon.py cost [SECONDS] | week [CPUS]
"""

import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from support.daemon import Daemon, Host, children  # noqa: E402
from support.profd import ROOT  # noqa: E402

MIB = 1 << 20
PYTHON = """
import json, re, zlib
while True:
    text = json.dumps([{"id": i, "name": str(i) * 9} for i in range(20000)])
    sorted(re.findall(r"\\d+", text)), json.loads(text), zlib.compress(text.encode())
"""
WORKLOADS = {
    "services": [
        ["/usr/bin/python3", "-c", PYTHON],
        ["sh", "-c", "while cat /usr/bin/python3; do :; done | xz >/dev/null"],
    ],
    # Hundreds of short processes with deep stacks, in a binary with 40,000 functions.
    "compiler": [
        ["sh", "-c", f"while :; do for f in {ROOT}/src/base/*.c; do "
         f"gcc -O2 -w -D_GNU_SOURCE -I{ROOT}/src -S -o /dev/null $f; done; done"],
    ],
}  # fmt: skip


def keep_busy(host, commands):
    count = max(os.cpu_count(), len(commands))
    return [host.spawn(*commands[index % len(commands)]) for index in range(count)]


def tree_seconds(pid):
    """The CPU time of a process and of its descendants, living and reaped."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return 0
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(map(tree_seconds, children(pid)))


def proportional_bytes(daemon):
    pids = [daemon.pid, *children(daemon.pid)]
    text = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return 1024 * sum(map(int, re.findall(r"^Pss:\s+(\d+)", text, re.M)))


def measure_cost(name, seconds, directory):
    parts = {
        "BPF": 'bpf_seconds_total{profile="cpu"}',
        "daemon": 'cpu_seconds_total{process="daemon"}',
        "workers": 'cpu_seconds_total{process="workers"}',
    }
    with Host() as host:
        busy = keep_busy(host, WORKLOADS[name])
        daemon = Daemon(host, directory, interval="", frequency="")
        time.sleep(seconds / 2)
        before, worked = daemon.metrics(), -sum(tree_seconds(process.pid) for process in busy)
        memory = 0
        for _ in range(seconds):
            time.sleep(1)
            memory = max(memory, proportional_bytes(daemon))
        after = daemon.metrics()
        worked += sum(tree_seconds(process.pid) for process in busy)

    shares = {part: 100 * (after[key] - before[key]) / worked for part, key in parts.items()}
    buffers = after['kernel_buffer_bytes{profile="cpu"}']
    print(f"{name}: {worked:.0f} s of CPU time in {seconds} s on {os.cpu_count()} CPUs")
    print(f"  CPU {sum(shares.values()):.3f}% (target 0.1%):", end="")
    print(",".join(f" {part} {share:.3f}%" for part, share in shares.items()))
    print(f"  memory {(memory + buffers) / MIB:.1f} MiB (target 32):", end="")
    print(f" largest PSS {memory / MIB:.1f}, kernel buffers {buffers / MIB:.1f}")
    print(f"  start and warm-up: {sum(before[key] for key in parts.values()):.2f} s of CPU time")


def record_an_hour(host, directory, cpus):
    """360 profiles, each with as many samples as ten seconds of that many busy CPUs give."""
    busy = keep_busy(host, [*WORKLOADS["services"], *WORKLOADS["compiler"]])
    time.sleep(5)
    cpus_busy = sum(tree_seconds(process.pid) for process in busy) / 5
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
        with Host() as host:
            daemon = Daemon(host, directory, interval="1h", frequency=1)
            while age and any(store.glob("*_raw.pb.gz")):
                time.sleep(1)
            metrics = daemon.metrics()
        size, cpu = metrics["store_bytes"] / MIB, metrics['cpu_seconds_total{process="daemon"}']
        total += size * hours
        print(
            f"  {step:>3}: {metrics['store_files']:.0f} files, {size:.1f} MiB, {cpu:.1f} s of CPU"
        )
    print(f"a week: {total:.0f} MiB (target 1024)")


def main(mode="cost", number=None):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        if mode == "week":
            measure_week(int(number or 8), Path(scratch))
        else:
            for name in WORKLOADS:
                measure_cost(name, int(number or 120), Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
