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
    return any(frame.mapping and frame.mapping.file == "[jit]" for frame in sample.frames)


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


def test_traces_that_are_flushed_and_compiled_anew_get_no_wrong_caller(tmp_path):
    samples, profile = lua_samples(tmp_path, "flushes")
    assert_true_callers(profile)
    assert count(s for s in samples if in_trace(s) and not s.truncated) >= 50


def test_an_assembly_helper_stands_on_the_interpreter(tmp_path):
    samples, _ = lua_samples(tmp_path, "helpers", "-joff")
    depths = [user_names(s).index("lua_pcall") for s in samples if not s.truncated]
    assert depths.count(2) >= 5
    assert count(s for s in samples if s.truncated) <= 0.02 * count(samples)
