"""A process in which two runtimes call each other. They take turns to have their frames."""

import re
from collections import Counter

import pytest
from python_stacks import PROGRAMS

from support.pprof import read_profile
from support.profd import profd

pytestmark = pytest.mark.slow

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


def is_true(stack):
    """It may lack all the frames of a runtime, but no single one."""
    absent = {name for names in (HOST, GUEST) if names.isdisjoint(stack) for name in names}
    choices = ([name for name in true if name not in absent] for true in TRUE_STACKS)
    return any(stack == choice[: len(stack)] for choice in choices)


@pytest.mark.parametrize(
    ("host", "program", "library"),
    [
        ("python3", "lua_in_python.py", "liblua5.4.so.0"),
        ("python3", "lua_in_python.py", "libluajit-5.1.so.2"),
        ("ruby", "lua_in_ruby.rb", "liblua5.4.so.0"),
    ],
)
def test_both_have_frames_and_none_is_wrong(host, program, library, tmp_path):
    path = tmp_path / "out.pb.gz"
    command = [host, PROGRAMS / program, library, PROGRAMS / "guest.lua", 4]
    messages = profd("record", "-F", 999, "--symbols", "names", "-o", path, "--", *command).stderr
    profile, seen, lacking = read_profile(path), Counter(), 0
    for sample in profile.samples:
        stack = landmarks(sample)
        assert sample.truncated or is_true(stack), sample.names
        seen.update(dict.fromkeys(stack, sample.values[0]))
        lacks_host = ENTRY in stack and "host_outer" not in stack
        lacks_guest = "host_inner" in stack and "guest_middle" not in stack
        lacking += sample.values[0] * (lacks_host or lacks_guest)
    assert all(seen[name] >= 20 for name in HOST | GUEST), seen
    assert profile.share(lambda sample: not sample.truncated) >= 0.99
    assert int(re.search(r"([\d,]+) lack frames", messages)[1].replace(",", "")) >= lacking
