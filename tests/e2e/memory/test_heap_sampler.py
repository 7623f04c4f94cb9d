"""The preloaded sampler never changes what its program does."""

import re
import shutil
import subprocess

import pytest

from support.heap import ALLOCATORS, SAMPLER, preloading, record_heap
from support.memory import mebibytes

PLUGIN = ["-shared", "-fPIC"]


def output_of(command, *libraries):
    result = subprocess.run(command, env=preloading(*libraries), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def assert_unchanged(command, directory, allocator="glibc"):
    """With and without a profd that listens. Gives the output."""
    plain = output_of(command, *ALLOCATORS[allocator])
    assert output_of(command, shutil.copy(SAMPLER, directory), *ALLOCATORS[allocator]) == plain
    profile = record_heap(
        directory, "sh", "-c", 'LD_PRELOAD="$LD_PRELOAD $0" "$@" 2>&1',
        " ".join(map(str, ALLOCATORS[allocator])), *command, symbols="none",
    )  # fmt: skip
    assert profile.result.stdout == plain
    assert mebibytes(profile, type="alloc_space") >= 32
    return plain


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_failures_threads_forks_signals_and_plugins(allocator, compiled, tmp_path):
    plugins = [compiled("heap/operators.cc", *PLUGIN, *own) for own in ([], ["-DOWN_OPERATORS"])]
    command = [compiled("heap/observe.c", "-w", "-lm"), *reversed(plugins)]
    output = assert_unchanged(command, tmp_path, allocator)
    assert "new[] throws" in output
    assert output.endswith("after exec\nchild 0x300\ndone\n")


def test_the_same_library_serves_musl(compiled, tmp_path):
    output = assert_unchanged([compiled("heap/observe.c", "-w", compiler="musl-gcc")], tmp_path)
    assert "pvalloc: 0" in output


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_program_keeps_its_own_operators(allocator, compiled, tmp_path):
    command = [compiled("heap/operators.cc", "-DOWN_OPERATORS", "-Wl,-z,now")]
    plain = output_of(command, *ALLOCATORS[allocator])
    assert output_of(command, SAMPLER, *ALLOCATORS[allocator]) == plain
    assert re.search(r"^[1-9] and \d calls of its own", plain, re.M)


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sanitized_program_runs(sanitizer, compiled):
    program = compiled("heap/steps.c", f"-fsanitize={sanitizer}")
    command = ["setarch", "-R", program, "keep=1", "free=1", "wait"]
    result = subprocess.run(command, env=preloading(SAMPLER), capture_output=True, input=b"")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"waiting\n", b"")


def test_a_program_that_hides_the_loaders_list(tmp_path):
    source = "char _r_debug[64]; void *malloc(unsigned long); int main(void) { return !malloc(1); }"
    command = ["gcc", "-rdynamic", "-xc", "-", "-o", tmp_path / "program"]
    subprocess.run(command, input=source, text=True, check=True)
    assert output_of([tmp_path / "program"], SAMPLER) == ""


def test_children_that_cannot_load_it_run_without(compiled, tmp_path):
    setuid = shutil.copy(compiled("heap/steps.c"), tmp_path / "setuid")
    shutil.chown(setuid, "nobody")
    setuid.chmod(0o4755)
    hidden = f"unshare -m sh -c 'mount -t tmpfs none {SAMPLER.parent} && exec echo waiting'"
    script = f"{setuid} wait; {compiled('heap/steps.c', '-m32')} wait; {hidden}"
    result = record_heap(tmp_path, "sh", "-ec", script).result
    assert result.stdout == "waiting\n" * 3
    assert re.findall(r"cannot be preloaded \((.*)\): ignored", result.stderr) == [
        "wrong ELF class: ELFCLASS64",
        "cannot open shared object file",
    ]


def test_it_needs_only_an_old_c_library():
    text = subprocess.check_output(["readelf", "-dVW", SAMPLER], text=True)
    assert re.findall(r"NEEDED.*\[(.*)\]", text) == ["libc.so.6"]
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", text))) <= 17
