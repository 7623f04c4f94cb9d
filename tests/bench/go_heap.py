"""What reading a Go program's heap samples costs the daemon, and how true a command's profile is.

Usage, as root: /usr/bin/python3 tests/bench/go_heap.py [daemon] [leak]
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.cost import MIB, measure_cost
from support.daemon import Daemon, Host
from support.memory import mebibytes, stored_profiles
from support.names import PROGRAMS, go_build
from support.recording import record

BUCKETS = 5000
SECONDS = 20
LEAK_TURNS = 9
STRIPPED = "-ldflags=-s -w"


def measure_daemon(directory: Path) -> None:
    program = go_build([PROGRAMS / "heap_samples.go"], directory / "samples", STRIPPED, go="1.26")
    spread = [f"spread={BUCKETS}", "collect", "wait"]
    # In the last, every stack allocates in every interval.
    cases = {
        "sampling off": ["rate=0", *spread],
        "idle": ["rate=1", *spread],
        "busy": ["rate=1", *spread, *[f"spread={BUCKETS}", "sleep=900"] * 2 * SECONDS],
    }
    for name, steps in cases.items():
        (folder := directory / name).mkdir()
        with Host() as host:
            process = host.spawn(program, *steps, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            process.stdout.readline()
            daemon = Daemon(host, folder, memory="true", interval="1s", frequency=None)
            if name == "busy":
                process.stdin.close()
            daemon.wait_for_intervals(3)
            costs = [measure_cost(daemon.pid, [], 1) for _ in range(SECONDS)]
            stacks = max((len(p.samples) for p in stored_profiles(daemon, "heap")), default=0)
            daemon.stop()
        low, median, high = statistics.quantiles(cost.seconds * 1000 for cost in costs)
        print(
            f"{name}: {median:.1f} ms for each interval (quartiles {low:.1f} and {high:.1f}), "
            f"{max(cost.memory for cost in costs) / MIB:.1f} MiB, {stacks} stacks"
        )


def measure_leak(directory: Path) -> None:
    sources = [PROGRAMS / "leaks/leak.go", PROGRAMS / "leaks/sampled.go"]
    program = go_build(sources, directory / "leak", STRIPPED, go="1.26")
    for size, rounds in [(1024, 1), (1024, 50), (4 * MIB - 64, 1), (4 * MIB - 64, 50)]:
        profiles = [
            record(directory, program, size, rounds, flags=["--heap"], stdin=subprocess.DEVNULL)
            for _ in range(LEAK_TURNS)
        ]
        print(f"objects of {size} bytes in {rounds} turns, in MiB:")
        for function, type in [("keep", "inuse"), ("churn", "inuse"), ("churn", "alloc")]:
            found = [mebibytes(p, f"main.{function}", f"{type}_space") for p in profiles]
            print(
                f"  {function} {type}_space: {statistics.median(found):.0f} "
                f"({min(found):.0f} to {max(found):.0f})"
            )


MODES = {"daemon": measure_daemon, "leak": measure_leak}

for mode in sys.argv[1:] or MODES:
    with tempfile.TemporaryDirectory() as scratch:
        MODES[mode](Path(scratch))
