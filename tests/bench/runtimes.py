"""A real program in each runtime at 999 Hz: whole stacks, and shares beside another profiler's.

Usage: sudo /usr/bin/python3 tests/bench/runtimes.py [NAME[:VERSION]]...
A version is as the runtime's tests give it, such as java:17 or python:3.14.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
sys.path.insert(0, str(Path(__file__).parents[1] / "e2e/runtimes"))

import real_programs as real

# The usual version, the program alone, and the comparison, which has a run of its own.
RUNTIMES = {
    "python": ("debian", real.python_library, real.beside_py_spy),
    "java": ("21", real.javac, real.beside_flight_recorder),
    "node": ("installed", real.typescript, real.beside_cpu_prof),
    "ruby": ("debian", real.rdoc, real.beside_stackprof),
    "php": ("php", real.twig, real.beside_excimer),
    "dotnet": ("10", real.roslyn, real.beside_event_pipe),
    "perl": ("perl", real.perltidy, real.beside_nytprof),
    "lua": ("lua5.4", real.luacheck, None),
    "luajit": ("luajit", real.luacheck, real.beside_jit_profile),
    "erlang": ("debian", real.erlang_compiler, real.beside_perf_map),
}


def measure(choice: str) -> None:
    name, _, version = choice.partition(":")
    usual, program, compare = RUNTIMES[name]
    with tempfile.TemporaryDirectory() as scratch:
        run = program(Path(scratch), version or usual)
    print(
        f"{choice}: {run.program}, {run.profile.total()} samples, {run.whole:.2%} whole, "
        f"{run.lacking:.2%} lack runtime frames",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        gap = compare(Path(scratch), version or usual) if compare else "no profiler of its own"
    print(f"  {gap}", flush=True)


choices = sys.argv[1:] or list(RUNTIMES)
if any(choice.partition(":")[0] not in RUNTIMES for choice in choices):
    sys.exit(f"{__doc__}Names: {' '.join(RUNTIMES)}")
for choice in choices:
    measure(choice)
