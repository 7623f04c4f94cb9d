"""Stacks through the code of any JIT: by rules from that code, and by what the JIT registers."""

import shutil
import subprocess

import pytest
from python_stacks import PROGRAMS

from support.conda import conda_environment
from support.daemon import Daemon, Host
from support.recording import from_frame, record, samples_in


@pytest.fixture
def bare_jit(compiled):
    return compiled("runtimes/bare_jit.c")


def count(samples):
    return sum(sample.values[0] for sample in samples)


def in_jit(sample):
    return any(frame.mapping and frame.mapping.file == "[jit]" for frame in sample.frames)


def whole_share(profile):
    """Of the samples in bare_jit's leaf, none of which may have a wrong frame."""
    samples = samples_in(profile, "leaf", at_least=300)
    for sample in samples:
        callers = from_frame(sample, "leaf")[2:]
        assert callers[0] in ("outer", "[truncated]") and "decoy" not in callers, sample.names
    return count(s for s in samples if "main" in s.names and not s.truncated) / count(samples)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "mode", ["frameless", pytest.param("framed", marks=pytest.mark.slow), "memfd"]
)
def test_code_with_stale_addresses_in_its_frame_is_whole(bare_jit, mode, tmp_path):
    assert whole_share(record(tmp_path, bare_jit, mode)) >= 0.99


@pytest.mark.parametrize("mode", ["after_pointer", "after_zeros"])
def test_a_function_that_follows_data_is_whole(bare_jit, mode, tmp_path):
    assert whole_share(record(tmp_path, bare_jit, mode)) >= 0.99


def test_the_daemon_has_whole_stacks_of_a_process_that_ends_between_drains(bare_jit, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=499)
        host.run(bare_jit, "frameless", 800)
        daemon.stop()
        samples = daemon.samples("leaf")
    assert count(s for s in samples if "outer" in s.names) >= max(0.99 * count(samples), 200)


def test_the_code_of_a_32_bit_process_is_whole(compiled, tmp_path):
    program = compiled("runtimes/bare_jit.c", "-m32")
    assert whole_share(record(tmp_path, program, "frameless")) >= 0.99


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("mode", "least_whole"),
    [("rewritten", 0.4), pytest.param("restless", 0.1, marks=pytest.mark.slow)],
)
def test_rewritten_code_never_keeps_its_old_rule(bare_jit, mode, least_whole, tmp_path):
    assert whole_share(record(tmp_path, bare_jit, mode)) >= least_whole


@pytest.mark.sanitized
def test_code_that_came_and_went_between_two_reads_gives_no_wrong_frame(bare_jit, tmp_path):
    samples = [s for s in record(tmp_path, bare_jit, "recycled").samples if in_jit(s)]
    assert count(samples) >= 300
    assert not any("decoy" in sample.names for sample in samples)


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_a_caller_that_came_and_went_unseen_gives_no_wrong_frame(compiled, flag, tmp_path):
    """With frame pointers, the stale frame leads out of the copy of the stack."""
    program = compiled("runtimes/bare_jit.c", flag)
    assert whole_share(record(tmp_path, program, "recycled_caller")) >= 0.3


def test_adding_and_patching_code_costs_no_sample_while_the_process_lives(bare_jit, tmp_path):
    assert whole_share(record(tmp_path, bare_jit, "growing", 1200)) >= 0.99


def test_code_that_does_not_tell_its_frame_ends_the_stack(bare_jit, tmp_path):
    assert whole_share(record(tmp_path, bare_jit, "unregistered")) == 0


@pytest.mark.sanitized
@pytest.mark.parametrize("mode", ["registered", "dumped"])
def test_registered_unwind_data_tells_it(bare_jit, mode, tmp_path):
    assert whole_share(record(tmp_path, bare_jit, mode, cwd=tmp_path)) >= 0.99


@pytest.mark.parametrize(
    "flags", [["-static"], ["-DWITH_LLVM_UNWINDER", "-l:libunwind.so.1"]], ids=["static", "llvm"]
)
def test_unwind_data_is_found_in_other_unwinders(compiled, flags, tmp_path):
    program = compiled("runtimes/bare_jit.c", *flags)
    assert whole_share(record(tmp_path, program, "registered")) >= 0.99


def test_unwind_data_is_found_in_the_tree_of_a_new_libgcc(bare_jit, tmp_path):
    library = conda_environment("libgcc", ["libgcc>=14"]) / "lib/libgcc_s.so.1"
    subprocess.run(["strip", "-o", tmp_path / library.name, library], check=True)
    command = ["env", f"LD_LIBRARY_PATH={tmp_path}", bare_jit, "registered"]
    assert whole_share(record(tmp_path, *command)) >= 0.99


def test_false_unwind_data_gives_no_wrong_frame(bare_jit, tmp_path):
    assert whole_share(record(tmp_path, bare_jit, "misregistered")) >= 0.99


@pytest.mark.sanitized
def test_an_object_for_debuggers_gives_rules_and_names_until_it_is_replaced(bare_jit, tmp_path):
    profile = record(tmp_path, bare_jit, "debugged", 1400)
    assert whole_share(profile) >= 0.6
    for thread, other in [("first", "second"), ("second", "first")]:
        own = [s for s in profile.samples if s.labels["thread_name"] == thread]
        assert count(s for s in own if thread in s.names and not s.truncated) >= 200
        assert not any(other in s.names for s in own)


@pytest.mark.parametrize("kind", ["mcjit", "orc"])
def test_llvm_has_whole_stacks_with_its_functions(kind, tmp_path):
    module = tmp_path / "jitted.bc"
    compile_it = ["clang", "-O1", "-c", "-emit-llvm", "-o", module, PROGRAMS / "jitted.c"]
    subprocess.run(compile_it, check=True)
    profile = record(tmp_path, "lli", f"--jit-kind={kind}", module)
    samples = samples_in(profile, "spin", at_least=300)
    whole = [s for s in samples if not s.truncated]
    assert all(from_frame(s, "spin")[:3] == ["spin", "middle", "main"] for s in whole)
    assert count(whole) >= 0.99 * count(samples)


def test_the_regular_expressions_of_grep_are_whole(tmp_path):
    text = tmp_path / "text"
    text.write_text(("ab" * 100 + "\n") * 5000)
    profile = record(tmp_path, "grep", "-cP", r"(a|b)+\d|b\n?$", text, text)
    samples = [s for s in profile.samples if in_jit(s)]
    assert count(samples) >= 100
    assert count(s for s in samples if not s.truncated) >= 0.99 * count(samples)


PYPY_WORK = """
import time
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
while time.process_time() < 2: fib(22), sum(len(str(i)) for i in range(100000))
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pypy3"), reason="PyPy is not installed")
def test_the_loops_and_bridges_of_pypy_are_whole(tmp_path):
    samples = [s for s in record(tmp_path, "pypy3", "-c", PYPY_WORK).samples if in_jit(s)]
    whole = [s for s in samples if not s.truncated]
    assert all("pypy_main_startup" in s.names for s in whole)
    assert count(whole) >= max(0.9 * count(samples), 500)
