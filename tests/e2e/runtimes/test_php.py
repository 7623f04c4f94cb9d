"""Stacks through the code of PHP's JIT, which runs in the frame of its interpreter."""

import pytest
from python_stacks import PROGRAMS

from support.daemon import Daemon, Host
from support.recording import record

CALLERS = ["zend_call_function", "zend_generator_resume", "zend_execute", "php_execute_script"]


def in_jit(frame):
    return frame.mapping and frame.mapping.file == "[jit]"


def count(samples):
    return sum(sample.values[0] for sample in samples)


def php_command(work, *settings):
    settings = ["enable_cli=1", "jit_buffer_size=16M", "file_update_protection=0", *settings]
    return ["php", *(f"-dopcache.{each}" for each in settings), PROGRAMS / "php_work.php", work]


def whole_jit_samples(directory, work, *settings):
    """Those of the work, which must be nearly all. The interpreter leaves it to the JIT."""
    profile = record(directory, *php_command(work, *settings), frequency=1999)
    samples = [s for s in profile.samples if work in s.names]
    whole = [s for s in samples if not s.truncated]
    assert count(whole) >= max(0.99 * count(samples), 100)
    return whole


def callers(sample):
    names = (name.replace("php_execute_script_ex", "php_execute_script") for name in sample.names)
    return [name for name in names if name in CALLERS]


@pytest.mark.sanitized
@pytest.mark.parametrize("mode", ["tracing", "function"])
@pytest.mark.parametrize("work", ["calls", pytest.param("helpers", marks=pytest.mark.slow)])
def test_compiled_code_stands_on_the_caller_of_the_interpreter(mode, work, tmp_path):
    for sample in whole_jit_samples(tmp_path, work, f"jit={mode}"):
        assert callers(sample) == CALLERS[2:], sample.names


@pytest.mark.slow
def test_the_daemon_has_them_too(tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=999)
        host.run(*php_command("calls", "jit=tracing"))
        daemon.stop()
        stored = [sample for profile in daemon.profiles() for sample in profile.samples]
    samples = [s for s in stored if "fibonacci" in s.names]
    assert count(s for s in samples if callers(s) == CALLERS[2:]) >= max(0.99 * count(samples), 100)


def test_the_exits_of_traces_are_whole(tmp_path):
    samples = whole_jit_samples(tmp_path, "exits", "jit=tracing", "jit_max_side_traces=0")
    assert all(callers(sample) == CALLERS[2:] for sample in samples)


def test_a_stub_that_is_called_counts_for_the_function_that_called_it(tmp_path):
    samples = whole_jit_samples(tmp_path, "assignments", "jit=function")
    assert all(callers(sample) == CALLERS[2:] for sample in samples)
    assert not any(in_jit(frame) for sample in samples for frame in sample.frames)
    assert count(s for s in samples if s.names[0] == "Box::fill") >= count(samples) / 2


@pytest.mark.parametrize(("work", "caller"), [("callbacks", 0), ("generators", 1)])
def test_an_inner_interpreter_keeps_its_own_caller(work, caller, tmp_path):
    samples = whole_jit_samples(tmp_path, work, "jit=tracing")
    inner = [s for s in samples if callers(s) != CALLERS[2:]]
    assert all(callers(s) == [CALLERS[caller], *CALLERS[2:]] for s in inner)
    assert count(inner) >= count(samples) / 2


def test_the_code_of_regular_expressions_is_not_taken_for_that_of_php(tmp_path):
    samples = whole_jit_samples(tmp_path, "patterns", "jit=function")
    matching = [s for s in samples if "php_pcre_match_impl" in s.names]
    assert all(callers(sample) == CALLERS[2:] for sample in samples)
    assert count(s for s in matching if in_jit(s.frames[0])) >= count(samples) / 2
