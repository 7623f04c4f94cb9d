"""What the heap sampler and heaptrack cost loops of malloc() and free(), and real programs.

Usage, as root: /usr/bin/python3 tests/bench/heap.py [loops] [programs]
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.heap import ALLOCATORS, SAMPLER
from support.profd import PROFD, ROOT
from support.workloads import stock_programs

LOOP_TURNS = 15
LOOP_ROUNDS = 20
LOOP_SIZES = {"16 bytes": 16, "64 bytes": 64, "1,024 bytes": 1024, "mixed sizes": 0}
PROGRAM_TURNS = 21
PROGRAMS = ["sqlite3", "python3", "clang++"]
# It is so slow that noise does not matter.
HEAPTRACK_TURNS = 2
# Runs a command, and writes down the CPU time of it and its children alone.
TIMER = """
import os, sys
usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)[2]
open(sys.argv[1], "w").write(str(usage.ru_utime + usage.ru_stime))
"""


def ways_to_run(directory: Path, allocator: str) -> dict[str, list]:
    """The start of each command. A copy of the sampler is one that no profd listens to."""
    idle = shutil.copy(SAMPLER, directory)
    others = ":".join(map(str, ALLOCATORS[allocator]))
    record = [PROFD, "record", "--heap", "-o", directory / "heap.pb.gz", "--"]
    return {
        "plain": ["env", f"LD_PRELOAD={others}"],
        "preloaded": ["env", f"LD_PRELOAD={idle}:{others}"],
        "recorded": [*record, "env", f"LD_PRELOAD={SAMPLER}:{others}"],
    }


def run(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def in_turns(turns: int, ways: dict[str, list], measure: Callable[[list], float]) -> dict:
    """The lower quartile of each way, as other work only ever adds time."""
    results = {name: [] for name in ways}
    for turn in range(turns):
        for name in sorted(ways, reverse=turn % 2 == 1):
            results[name].append(measure(ways[name]))
    return {
        name: statistics.quantiles(each, method="inclusive")[0] for name, each in results.items()
    }


def show(title: str, results: dict[str, float], unit: str) -> None:
    plain = results.pop("plain")
    changes = (f"{name} {100 * (time / plain - 1):+.1f}%" for name, time in results.items())
    print(f"{title}: {plain:.3g} {unit}; {', '.join(changes)}", flush=True)


def measure_loops(directory: Path) -> None:
    print("a malloc() and a free() (target: 10%)")
    program = directory / "costs"
    run("gcc", "-O2", "-o", program, ROOT / "tests/e2e/programs/heap/costs.c")
    heaptrack = {"heaptrack": ["heaptrack", "-o", directory / "heaptrack"]}
    for allocator in ALLOCATORS:
        for name, size in LOOP_SIZES.items() if allocator == "glibc" else [("64 bytes", 64)]:

            def measure(start: list, size: int = size) -> float:
                rounds = 2 if start[0] == "heaptrack" else LOOP_ROUNDS
                lines = run(*start, program, rounds, size).splitlines()
                return min(float(line) for line in lines if line[:1].isdigit())

            results = in_turns(LOOP_TURNS, ways_to_run(directory, allocator), measure)
            if allocator == "glibc":
                results |= in_turns(HEAPTRACK_TURNS, heaptrack, measure)
            show(f"  {allocator}, {name}", results, "ns")


def measure_programs(directory: Path) -> None:
    print("CPU time of real programs (target: 2%); heaptrack's is with its second process")
    commands = stock_programs(directory, 1)
    timer = ["/usr/bin/python3", "-c", TIMER, directory / "time"]
    for name in PROGRAMS:

        def measure(start: list, command: list = commands[name]) -> float:
            if start[0] == "heaptrack":
                run(*timer, *start, *command)
            else:
                run(*start, *timer, *command)
            return float((directory / "time").read_text())

        results = in_turns(PROGRAM_TURNS, ways_to_run(directory, "glibc"), measure)
        heaptrack = {"heaptrack": ["heaptrack", "-o", directory / "heaptrack"]}
        show(f"  {name}", results | in_turns(HEAPTRACK_TURNS, heaptrack, measure), "s")


MODES = {"loops": measure_loops, "programs": measure_programs}

for mode in sys.argv[1:] or MODES:
    with tempfile.TemporaryDirectory() as scratch:
        MODES[mode](Path(scratch))
