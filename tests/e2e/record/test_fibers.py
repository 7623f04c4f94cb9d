"""A fiber's stack is whole when it reaches the fiber's first function."""

import platform

import pytest

from support.debian import DEBIAN
from support.fibers import boost_flags, check_greenlets, count_cut_fibers
from support.names import PROGRAMS
from support.recording import record, samples_in, user_names

BUILDS = {"ucontext": [], "boost": boost_flags(DEBIAN)}
if platform.machine() == "x86_64":
    BUILDS["ucontext i386"] = ["-m32"]


@pytest.mark.parametrize("build", BUILDS)
def test_a_deep_fiber_is_whole_from_the_start(compiled, tmp_path, build):
    library, binary = build.split()[0], compiled("record/fibers.c", *BUILDS[build])
    profile = record(tmp_path, binary, library, 1500, 400, frequency=99)
    assert count_cut_fibers(profile, library, 400) <= 1


@pytest.mark.slow
def test_the_copy_grows_with_a_processs_fibers(compiled, tmp_path):
    binary = compiled("record/fibers.c")
    profile = record(tmp_path, binary, "ucontext", 1500, 2, 1600, frequency=199)
    # Of 300 deep samples. Each of four doublings costs those that are in the ring by then.
    assert count_cut_fibers(profile, "ucontext", 2, 1600) < 150


def test_frame_pointers_lead_on_beyond_the_copy(compiled, tmp_path):
    binary = compiled("record/fibers.c", "-fno-omit-frame-pointer")
    assert count_cut_fibers(record(tmp_path, binary, "ucontext", 300, 1600), "ucontext", 1600) == 0


def test_a_greenlet_has_no_frames_of_the_one_that_started_it(tmp_path):
    check_greenlets(record(tmp_path, "/usr/bin/python3", PROGRAMS / "record/greenlets.py", 50000))


def test_a_greenlet_that_is_being_restored_has_no_callers(tmp_path):
    program = PROGRAMS / "record/greenlets.py"
    profile = record(tmp_path, "/usr/bin/python3", program, 0, frequency=4999)
    for sample in profile.samples:
        names = set(sample.names)
        assert not {"first", "second"} <= names
        # The thread's state and its stack do not change over at the same instruction.
        assert "Py_RunMain" not in names or not {"first", "second"} & names, sample.names
    # Only there does a whole stack end in greenlet but not in its first function.
    roots = [s.frames[-1] for s in profile.samples if not s.truncated and user_names(s)]
    assert any("_greenlet" in f.mapping.file and "g_initialstub" not in f.name for f in roots)


def test_a_ruby_fiber_is_whole(tmp_path):
    profile = record(tmp_path, "ruby", "-e", "Fiber.new { 10_000_000.times {} }.resume")
    inside = [s for s in samples_in(profile, "Integer#times") if "ruby_run_node" not in s.names]
    assert sum(s.values[0] for s in inside if not s.truncated) > 50
    assert sum(s.values[0] for s in inside if s.truncated) <= 1
