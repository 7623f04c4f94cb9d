"""No wrong frame: at random points of real programs, profd's unwinder agrees with gdb's own."""

import json
import os
import platform
import subprocess
from pathlib import Path

import pytest

from support.profd import PROFD
from support.workloads import stock_programs

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 registers")


def compare_with_gdb(command, stops, tmp_path):
    environment = {
        **os.environ,
        "STOPS": str(stops),
        "PAIRS": str(tmp_path / "pairs.json"),
        "UNWIND_TOOL": str(PROFD.parent / "tests/tools/unwind_stopped"),
    }
    script = Path(__file__).with_name("gdb_stops.py")
    gdb = ["gdb", "-nx", "-batch", "-x", script, "--args", *map(str, command)]
    result = subprocess.run(gdb, env=environment, capture_output=True, text=True, timeout=600)
    assert (tmp_path / "pairs.json").exists(), result.stderr
    pairs = json.loads((tmp_path / "pairs.json").read_text())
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


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sqlite3", "python3", "openssl", "xz", "clang++"])
def test_many_more_stops_unwind_as_in_gdb(tmp_path, name):
    compare_with_gdb(stock_programs(tmp_path, 12)[name], 500, tmp_path)
