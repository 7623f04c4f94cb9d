"""What `memory = true` costs a page fault, a system call and a compile, and the daemon's memory.

Usage, as root: /usr/bin/python3 tests/bench/memory.py [faults] [compile] [size]
"""

import contextlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.daemon import Daemon, Host
from support.memory import MIB, mebibytes, stored_profiles
from support.profd import ROOT

DEFAULTS = {"interval": None, "frequency": None, "max_cpu": None}
FAULT_TURNS = 40
COMPILE_TURNS = 40
HELD_MEBIBYTES = 12 * 1024
SOURCE = "#include <regex>\nstd::regex pattern(const char *text) { return std::regex(text); }\n"


def build(name: str, directory: Path) -> Path:
    source = ROOT / f"tests/e2e/programs/{name}.c"
    subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", "-o", directory / name, source], check=True)
    return directory / name


@contextlib.contextmanager
def running(host: Host, directory: Path, memory: bool):
    daemon = Daemon(host, directory, memory=str(memory).lower(), **DEFAULTS)
    yield daemon
    daemon.stop()


def show(name: str, pairs: list[tuple[float, float]], unit: str) -> None:
    changes = [100 * (on / off - 1) for off, on in pairs]
    low, median, high = statistics.quantiles(changes)
    without = statistics.median(off for off, _ in pairs)
    print(f"{name}: {without:.4g} {unit}, {median:+.1f}% (quartiles {low:+.1f}% and {high:+.1f}%)")


def in_turns(turns: int, measure) -> list[tuple]:
    """Pairs of results without and with `memory`, taken in either order."""
    pairs = []
    for turn in range(turns):
        results = {memory: measure(memory) for memory in (turn % 2 == 0, turn % 2 == 1)}
        pairs.append((results[False], results[True]))
    return pairs


def measure_faults(host: Host, directory: Path) -> None:
    program = build("memory_costs", directory)

    def measure(memory: bool) -> list[float]:
        with running(host, directory, memory):
            output = subprocess.check_output([*host.prefix, program, "120"], text=True)
        rounds = [list(map(float, line.split())) for line in output.splitlines()[20:]]
        # The lower quartile, as other work only ever adds time.
        return [statistics.quantiles(column)[0] for column in zip(*rounds, strict=True)]

    pairs = in_turns(FAULT_TURNS, measure)
    for i, name in enumerate(["a page fault (target: 3%)", "getppid()", "arithmetic, the control"]):
        show(name, [(off[i], on[i]) for off, on in pairs], "ns")


def measure_compile(host: Host, directory: Path) -> None:
    (directory / "regex.cc").write_text(SOURCE)

    def measure(memory: bool) -> float:
        with running(host, directory, memory):
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            host.run("g++", "-O1", "-c", "-o", "/dev/null", directory / "regex.cc")
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    show("a compile (target: 0.5%)", in_turns(COMPILE_TURNS, measure), "s")


def measure_size(host: Host, directory: Path) -> None:
    program = build("memory_steps", directory)
    with running(host, directory, True) as daemon:

        def resident() -> float:
            daemon.wait_for_intervals(4)
            return daemon.metrics()['resident_memory_bytes{process="daemon"}'] / MIB

        before = resident()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holders = [
            host.spawn(program, "keep=96", "wait", **pipes) for _ in range(HELD_MEBIBYTES // 96)
        ]
        for holder in holders:
            holder.stdout.readline()
        time.sleep(1)
        growth = resident() - before
        held = mebibytes(stored_profiles(daemon, "memory")[-1], "keep")
    print(f"{held:.0f} of {HELD_MEBIBYTES} MiB tracked in {growth:.1f} MiB")


MODES = {"faults": measure_faults, "compile": measure_compile, "size": measure_size}

for mode in sys.argv[1:] or MODES:
    with tempfile.TemporaryDirectory() as scratch, Host() as namespaces:
        MODES[mode](namespaces, Path(scratch))
