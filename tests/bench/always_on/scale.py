"""The daemon under many processes, binaries and samples: a tenth of the load, and all of it."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from always_on.measure import describe, watch
from always_on.profilers import Profd
from always_on.workloads import PROGRAMS
from support.cost import MIB, cpu_seconds
from support.daemon import Host
from support.profd import wait_until

PROCESSES, BINARIES, SAMPLE_RATE = 5000, 2000, 4900
# The CPUs are not busy all the time, and an idle one gives no samples.
FREQUENCY_MARGIN = 1.4
START_ALL = """
    for place in $(seq 0 $(($1 - 1))); do "$0/relay$((place % $2))" "$0/board" $place $1 & done
    touch "$0/started"; wait"""


def make_binaries(directory, count):
    """Copies of one program, each with its own build ID and function names."""
    build_id = bytes(range(100, 120))
    flags = ["-O2", f"-Wl,--build-id=0x{build_id.hex()}", "-o", directory / "relay"]
    subprocess.run(["gcc", *flags, PROGRAMS / "relay.c"], check=True)
    image = (directory / "relay").read_bytes()
    for index in range(count):
        copy = image.replace(build_id, os.urandom(len(build_id)))
        path = directory / f"relay{index}"
        path.write_bytes(re.sub(rb"step(?=_\d\d\0)", b"%04x" % index, copy))
        path.chmod(0o755)


def measure(fraction, options):
    processes, binaries = round(PROCESSES * fraction), round(BINARIES * fraction)
    frequency = round(FREQUENCY_MARGIN * SAMPLE_RATE * fraction / os.cpu_count())
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, Host() as host:
        directory = Path(scratch)
        make_binaries(directory, binaries)
        # Spare batons keep a CPU from going idle between two turns.
        host.run(directory / "relay", directory / "board", processes, 2 * os.cpu_count(), "start")
        shell = host.spawn("sh", "-c", START_ALL, directory, processes, binaries)
        wait_until((directory / "started").exists, timeout=300)

        profd = Profd(host, directory, frequency, options.nice)
        time.sleep(options.warm_up)
        ((cost, first, last),) = watch([profd], lambda: cpu_seconds(shell.pid), options.seconds)
        output = profd.output(first, last)
    seconds = cost.bpf + cost.main + cost.workers
    early_loss = sum(value for key, value in first.items() if key.startswith("lost_samples"))
    print(f"{processes} processes, {binaries} binaries, {frequency} Hz on {os.cpu_count()} CPUs:")
    print(f"  {describe(output, options.seconds)}; {early_loss:.0f} lost in the warm-up")
    print(f"  {output.samples / options.seconds:.0f} samples a second: {cost}")
    each = seconds / output.samples * 1e6
    print(f"  {seconds / options.seconds:.2%} of one CPU, {each:.0f} µs a sample", flush=True)
    return seconds, cost.memory / MIB, output.samples


def run(options):
    small, large = measure(options.load / 10, options), measure(options.load, options)
    growth = [b / a for a, b in zip(small, large, strict=True)]
    print(
        "CPU time grew {:.1f}-fold and memory {:.1f}-fold, for {:.1f} times the samples".format(
            *growth
        )
    )
