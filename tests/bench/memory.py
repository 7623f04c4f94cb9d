"""What `memory = true` costs a page fault, a system call and a compile, the daemon's memory, and
how far the first touch of a page misleads in each language.

Usage, as root: /usr/bin/python3 tests/bench/memory.py [faults] [compile] [size] [first-touch]
"""

import contextlib
import itertools
import math
import resource
import select
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.cost import memory_bytes
from support.daemon import Daemon, Host
from support.leaks import KEEPERS, leak_command, record_leak
from support.memory import MIB, mebibytes, stored_profiles
from support.profd import ROOT

DEFAULTS = {"interval": None, "frequency": None, "max_cpu": None}
FAULT_TURNS = 30
COMPILE_TURNS = 40
TRACKED_MEBIBYTES = 256 * 1024
HOLDERS = 128
# So slow that the daemon takes samples enough to reach its bound.
MILLISECONDS_BETWEEN_PAGES = 250
SOURCE = "#include <regex>\nstd::regex pattern(const char *text) { return std::regex(text); }\n"


def build(name: str, directory: Path) -> Path:
    source = ROOT / f"tests/e2e/programs/{name}.c"
    subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", "-o", directory / name, source], check=True)
    return directory / name


@contextlib.contextmanager
def running(host: Host, directory: Path, memory: bool):
    own = Path(tempfile.mkdtemp(dir=directory))
    daemon = Daemon(host, own, memory=str(memory).lower(), **DEFAULTS)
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

    def time_loops(*tracepoints: str) -> list[float]:
        command = [*host.prefix, "taskset", "-c", "0", program, "60", *tracepoints]
        lines = subprocess.check_output(command, text=True).splitlines()
        # The least, as other work only ever adds time.
        return [min(map(float, column)) for column in zip(*map(str.split, lines), strict=True)]

    def under_daemon(memory: bool) -> list[float]:
        with running(host, directory, memory):
            return time_loops()

    def under_empty_programs(attaches: bool) -> list[float]:
        return time_loops("mm_page_alloc", "sys_exit") if attaches else time_loops()

    for measure in under_daemon, under_empty_programs:
        print(measure.__name__.replace("_", " "))
        pairs = in_turns(FAULT_TURNS, measure)
        for i, name in enumerate(["a page fault (target: 3%)", "getppid()", "the control"]):
            show(f"  {name}", [(off[i], on[i]) for off, on in pairs], "ns")


def measure_compile(host: Host, directory: Path) -> None:
    (directory / "regex.cc").write_text(SOURCE)
    faults = []

    def measure(memory: bool) -> float:
        with running(host, directory, memory):
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            host.run("g++", "-O1", "-c", "-o", "/dev/null", directory / "regex.cc")
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
        faults.append(after.ru_minflt - before.ru_minflt)
        return sum(after[:2]) - sum(before[:2])

    show("a compile (target: 0.5%)", in_turns(COMPILE_TURNS, measure), "s")
    print(f"  it has about {statistics.median(faults):.0f} page faults")


def measure_size(host: Host, directory: Path) -> None:
    program = build("memory_spread", directory)
    with running(host, directory, False) as plain, running(host, directory, True) as tracking:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        size, rest = TRACKED_MEBIBYTES // HOLDERS, MILLISECONDS_BETWEEN_PAGES
        holders = [host.spawn(program, size, rest, **pipes) for _ in range(HOLDERS)]
        unfinished, peaks, end = [holder.stdout for holder in holders], [0, 0], math.inf
        while time.monotonic() < end:
            time.sleep(0.37)
            sizes = [memory_bytes(daemon.pid) for daemon in (plain, tracking)]
            peaks = list(map(max, peaks, sizes))
            if unfinished:
                finished = select.select(unfinished, [], [], 0)[0]
                unfinished = [pipe for pipe in unfinished if pipe not in finished]
                end = math.inf if unfinished else time.monotonic() + 30
        profiles = stored_profiles(tracking, "memory")
    tracked = sum(mebibytes(profile, "descend", "alloc_space") for profile in profiles)
    stacks = sum("descend" in sample.names for sample in profiles[-1].samples)
    print(
        f"{tracked / 1024:.0f} GiB of {HOLDERS} processes, under {stacks} stacks, take "
        f"{(peaks[1] - peaks[0]) / MIB:.1f} MiB more at the peak (target: 32 MiB)"
    )


def measure_first_touch(_: Host, directory: Path) -> None:
    print("MiB under the function that keeps 200 MiB, and all MiB over the kernel's count")
    for language, keeper in KEEPERS.items():
        command = leak_command(language, directory)
        for size, rounds in itertools.product((1024, 4 * MIB - 64), (1, 50)):
            profile, held = record_leak(command, size, rounds, directory)
            print(
                f"{language}, objects of {size} bytes in {rounds} turns: "
                f"{mebibytes(profile, keeper):.0f}, {mebibytes(profile) / held:.3f}"
            )


MODES = {
    "faults": measure_faults,
    "compile": measure_compile,
    "size": measure_size,
    "first-touch": measure_first_touch,
}

for mode in sys.argv[1:] or MODES:
    with tempfile.TemporaryDirectory() as scratch, Host() as namespaces:
        MODES[mode](namespaces, Path(scratch))
