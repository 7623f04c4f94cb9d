"""No wrong frame, wherever gdb stops a real program."""

import json
import os
import platform
import subprocess
from pathlib import Path

import pytest

from support.names import PROGRAMS, go_build
from support.profd import PROFD
from support.workloads import stock_programs

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 registers")


def run_in_gdb(script, command, tmp_path, **settings):
    """What one of the scripts beside this file reports of the command."""
    here, output = Path(__file__).parent, tmp_path / "result.json"
    environment = {
        **os.environ,
        **settings,
        "PYTHONPATH": str(here),
        "RESULT": str(output),
        "UNWIND_TOOL": str(PROFD.parent / "tests/tools/unwind_stopped"),
    }
    gdb = ["gdb", "-nx", "-batch", "-x", here / script, "--args", *map(str, command)]
    result = subprocess.run(gdb, env=environment, capture_output=True, text=True, timeout=600)
    assert output.exists(), result.stderr
    return json.loads(output.read_text())


def compare_with_gdb(command, stops, tmp_path):
    pairs = run_in_gdb("gdb_stops.py", command, tmp_path, STOPS=str(stops))
    assert len(pairs) >= stops
    for theirs, _, ours in pairs:
        assert len(ours) <= len(theirs)
        # profd's address of a caller lies one byte back, inside the call.
        assert all(0 <= a - b <= 1 for a, b in zip(theirs, ours, strict=False)), (theirs, ours)
    # gdb goes on past the loader's entry code, which has no CFI, into its arguments.
    assert sum(ending == "whole" for _, ending, _ in pairs) >= 0.95 * len(pairs)
    assert sum(len(ours) == len(theirs) for theirs, _, ours in pairs) >= 0.5 * len(pairs)
    print(f"{len(pairs)} stacks, {sum(len(ours) for *_, ours in pairs)} frames")


@pytest.mark.parametrize("name", ["sqlite3", "python3", "openssl", "xz"])
def test_debian_programs_unwind_as_in_gdb(tmp_path, name):
    compare_with_gdb(stock_programs(tmp_path, 3)[name], 60, tmp_path)


@pytest.mark.sanitized
@pytest.mark.parametrize(("flag", "shape"), [("-m32", "stubs"), ("-m64", "on_signal")])
def test_stubs_and_signal_frames_unwind_as_in_gdb(compiled, tmp_path, flag, shape):
    compare_with_gdb([compiled("record/stacks.c", flag), shape, 5000], 40, tmp_path)


@pytest.fixture(scope="module")
def go_work(go, tmp_path_factory):
    output = tmp_path_factory.mktemp("go") / "work"
    return go_build([PROGRAMS / "go_work.go"], output, "-ldflags=-w", go=go)


@pytest.mark.parametrize(
    "function", ["time.now", "runtime.nanotime1.abi0", "runtime.systemstack.abi0", "main.callsLeaf"]
)
def test_go_function_has_the_same_callers_at_every_instruction(tmp_path, go_work, function):
    steps = run_in_gdb("gdb_steps.py", [go_work, "leaf"], tmp_path, FUNCTION=function)
    expected = steps[0][2]
    assert len(expected) >= 2 and len(steps) >= 10
    for instruction, depth, callers in steps:
        # The tool copies one stack, so it has no callers while the function is on another.
        is_elsewhere = not 0 <= depth < 256
        assert callers == expected or (is_elsewhere and not callers), instruction


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sqlite3", "python3", "openssl", "xz", "clang++"])
def test_many_more_stops_unwind_as_in_gdb(tmp_path, name):
    compare_with_gdb(stock_programs(tmp_path, 12)[name], 500, tmp_path)
