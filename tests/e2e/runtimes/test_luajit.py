"""Stacks through LuaJIT's traces, its exit handler and its assembly helpers."""

import pytest
from python_stacks import PROGRAMS

from support.recording import record, user_names

HOST = ["lua_pcall", "lua_cpcall", "main", "__libc_start_main"]


def lua_samples(directory, work, *flags):
    """Those from after the host has begun to run the script, and all that are cut."""
    profile = record(directory, "luajit", *flags, PROGRAMS / "lua_work.lua", work)
    return [s for s in profile.samples if s.truncated or "lua_pcall" in s.names], profile


def in_trace(sample):
    """The work is compiled at once. Its functions replace the traces that run them."""
    return any(
        frame.mapping.file == "[jit]" if frame.mapping else 6 < frame.line < 45
        for frame in sample.frames
    )


def count(samples):
    return sum(sample.values[0] for sample in samples)


def assert_true_callers(profile):
    for sample in profile.samples:
        if in_trace(sample) and not sample.truncated:
            assert [name for name in sample.names if name in HOST] == HOST, sample.names


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "work",
    [
        pytest.param("calls", marks=pytest.mark.slow),
        "spills",
        "exits",
        pytest.param("coroutines", marks=pytest.mark.slow),
    ],
)
def test_a_trace_stands_on_the_c_host(work, tmp_path):
    samples, profile = lua_samples(tmp_path, work)
    assert_true_callers(profile)
    assert count(filter(in_trace, samples)) >= 100
    assert count(s for s in samples if s.truncated) <= 0.03 * count(samples)


def test_a_trace_in_a_callback_stands_on_the_function_that_called_back(tmp_path):
    samples, profile = lua_samples(tmp_path, "callbacks")
    assert_true_callers(profile)
    whole = [s for s in samples if in_trace(s) and not s.truncated]
    assert count(whole) >= 100
    assert all(any(name.startswith("qsort") for name in s.names) for s in whole)
    for sample in whole:
        sort = next(i for i, name in enumerate(sample.names) if name.startswith("qsort"))
        if "spills <lua_work.lua:21>" in sample.names:
            assert sample.names.index("function <lua_work.lua:47>") < sort
            assert sample.names.index("task <lua_work.lua:48>") > sort


def test_traces_that_are_flushed_and_compiled_anew_get_no_wrong_caller(tmp_path):
    samples, profile = lua_samples(tmp_path, "flushes")
    assert_true_callers(profile)
    assert count(s for s in samples if in_trace(s) and not s.truncated) >= 50


def test_an_assembly_helper_is_a_part_of_its_lua_function(tmp_path):
    samples, _ = lua_samples(tmp_path, "helpers", "-joff")
    leaves = [s for s in samples if user_names(s)[0].endswith("<lua_work.lua:14>")]
    assert count(leaves) >= 0.9 * count(samples)
    assert count(s for s in samples if s.truncated) <= 0.02 * count(samples)
