"""A process in which two runtimes call each other."""

import re

import pytest
from python_stacks import PROGRAMS

from support.pprof import read_profile
from support.profd import profd

# The native frame by which the host enters Lua.
ENTRY = "lua_pcall"
INTO_LUA = ["host_outer", ENTRY, "main chunk", "guest_middle"]
TRUE_STACKS = [
    ["host_outer", "host_spin"],
    [*INTO_LUA, "guest_spin"],
    [*INTO_LUA, "host_inner", "host_spin"],
]
HOST = {"host_outer", "host_inner", "host_spin"}
GUEST = {"main chunk", "guest_middle", "guest_spin"}


def landmarks(sample):
    """Root first."""
    pattern = "|".join([*HOST, *GUEST, f"^{ENTRY}"])
    return [match[0] for name in reversed(sample.names) if (match := re.search(pattern, name))]


def record(tmp_path, host, program, library, *arguments):
    path = tmp_path / "out.pb.gz"
    command = [host, PROGRAMS / program, library, PROGRAMS / "guest.lua", *arguments]
    messages = profd("record", "-F", 999, "--symbols", "names", "-o", path, "--", *command).stderr
    return read_profile(path), messages


def is_true(stack):
    """It may lack all the frames of a runtime, but no single one."""
    absent = {name for names in (HOST, GUEST) if names.isdisjoint(stack) for name in names}
    choices = ([name for name in true if name not in absent] for true in TRUE_STACKS)
    return any(stack == choice[: len(stack)] for choice in choices)


@pytest.mark.parametrize(
    ("host", "program", "library"),
    [
        ("python3", "lua_in_python.py", "liblua5.4.so.0"),
        pytest.param("python3", "lua_in_python.py", "libluajit-5.1.so.2", marks=pytest.mark.slow),
        pytest.param("ruby", "lua_in_ruby.rb", "liblua5.4.so.0", marks=pytest.mark.slow),
    ],
)
def test_a_sample_has_the_frames_of_both(host, program, library, tmp_path):
    profile, messages = record(tmp_path, host, program, library, 2)
    exact = lacking = 0
    for sample in profile.samples:
        stack = landmarks(sample)
        assert sample.truncated or is_true(stack), sample.names
        lacks_host = ENTRY in stack and "host_outer" not in stack
        lacks_guest = "host_inner" in stack and "guest_middle" not in stack
        lacking += sample.values[0] * (lacks_host or lacks_guest)
        exact += sample.values[0] * (stack == TRUE_STACKS[-1])
    assert exact >= 100
    assert lacking <= exact / 2
    assert profile.share(lambda sample: not sample.truncated) >= 0.99
    counted = re.search(r"([\d,]+) lack frames", messages)
    assert lacking <= (int(counted[1].replace(",", "")) if counted else 0)


@pytest.mark.slow
def test_past_the_end_of_a_cut_stack_only_one_runtime_has_frames(tmp_path):
    profile, _ = record(tmp_path, "python3", "lua_in_python.py", "liblua5.4.so.0", 2, "deep")
    cut = [sample for sample in profile.samples if sample.truncated]
    through_both = [
        sample for sample in cut if {"guest_spin", "host_outer"} <= {*landmarks(sample)}
    ]
    assert sum(sample.values[0] for sample in through_both) >= 100
    assert {landmarks(sample).count("guest_middle") for sample in through_both} == {1}
