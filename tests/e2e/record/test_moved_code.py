"""Code that has moved to other memory keeps its file's rules and names."""

import functools
import platform
import shutil
import subprocess

import pytest

from support.pprof import read_profile
from support.profd import wait_until
from support.recording import cpu_ticks, from_frame, recording

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are for x86")

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
ONE_SEGMENT = "-Wl,-z,noseparate-code"


@pytest.fixture(scope="module")
def moved(compiled):
    """Gives the command and the file with the code, which is a program or a library."""

    @functools.cache
    def build(kind, *flags):
        width = [flag for flag in flags if flag == "-m32"]
        mover = compiled("record/mover.c", "-shared", "-fPIC", *width)
        flags = ("-fno-toplevel-reorder", mover, *flags)
        if kind == "program":
            return (compiled("record/moved.c", *flags),) * 2
        library = compiled("record/moved.c", "-shared", "-fPIC", *flags)
        subprocess.run(["gcc", "-o", library.with_name("start"), library], check=True)
        return library.with_name("start"), library

    return build


def record_move(spawn, directory, profd_comes, *command, meanwhile=lambda: None):
    """Gives the samples from after the move."""
    path = directory / "moved.pb.gz"
    process = spawn("sh", "-c", 'read go; exec "$@"', "-", *command, cwd=directory, **PIPES)

    def move():
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"ready\n"
        meanwhile()

    if profd_comes == "after":
        move()
    with recording(path, "-p", process.pid, "-F", 999):
        if profd_comes == "before":
            move()
        start = cpu_ticks(process.pid)
        wait_until(lambda: cpu_ticks(process.pid) > start + 12)
    process.kill()
    samples = [s for s in read_profile(path).samples if s.labels["thread_name"] == "after"]
    assert sum(sample.values[0] for sample in samples) >= 50
    return samples


def assert_whole_and_named(samples, file):
    assert not any(sample.truncated for sample in samples)
    in_leaf = [sample for sample in samples if "leaf" in sample.names]
    assert sum(s.values[0] for s in in_leaf) > 0.5 * sum(s.values[0] for s in samples)
    for sample in in_leaf:
        assert from_frame(sample, "leaf")[:3] == ["leaf", "outer", "main"]
        assert sample.frames[sample.names.index("leaf")].mapping.file == str(file)


@pytest.mark.parametrize("profd_comes", ["before", "after"])
@pytest.mark.parametrize(
    ("way", "extent", "build"),
    [
        pytest.param("mremap", "segment", ["program"], marks=pytest.mark.sanitized),
        ("protected", "middle", ["library"]),
        ("writable", "segment", ["library", "-fuse-ld=lld"]),
        ("memfd", "segment", ["library", ONE_SEGMENT]),
        pytest.param(
            "protected",
            "everything",
            ["program", "-no-pie", "-fuse-ld=lld"],
            marks=pytest.mark.slow,
        ),
        pytest.param("file", "segment", ["program"], marks=pytest.mark.slow),
        pytest.param("shared", "middle", ["program", "-m32"], marks=pytest.mark.slow),
    ],
)
def test_moved_code_is_whole_and_named(moved, spawn, tmp_path, profd_comes, way, extent, build):
    program, file = moved(*build)
    assert_whole_and_named(record_move(spawn, tmp_path, profd_comes, program, way, extent), file)


@pytest.mark.parametrize("kind", ["program", "library"])
def test_moved_code_of_a_deleted_file_is_named(moved, spawn, tmp_path, kind):
    program, original = moved(kind)
    file = tmp_path / "upgraded"
    shutil.copy(original, file)
    command = [file] if kind == "program" else ["env", f"LD_PRELOAD={file}", program]
    samples = record_move(
        spawn, tmp_path, "after", *command, "mremap", "segment", meanwhile=file.unlink
    )
    assert_whole_and_named(samples, file)


@pytest.mark.parametrize(
    ("profd_comes", "way"), [("before", "mremap"), ("before", "protected"), ("after", "mremap")]
)
def test_other_code_at_the_same_addresses_stays_jit_code(moved, spawn, tmp_path, profd_comes, way):
    program, _ = moved("program")
    samples = record_move(spawn, tmp_path, profd_comes, program, way, "middle", "other")
    assert not any("leaf" in sample.names for sample in samples)
    in_jit = [s for s in samples if any(f.mapping and f.mapping.file == "[jit]" for f in s.frames)]
    assert sum(s.values[0] for s in in_jit) > 0.5 * sum(s.values[0] for s in samples)
