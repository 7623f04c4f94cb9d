"""`record --heap`."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.daemon import Host
from support.heap import ALLOCATORS, SAMPLER, preloading, record_heap
from support.memory import MIB, mebibytes
from support.pprof import read_profile
from support.profd import PROFD, profd
from support.recording import recording
from support.service import own_cgroup

BLOCK = 32  # MiB, in steps.c
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
OWN_MALLOC = "void *malloc(unsigned long size) { return 0; } int main(void) { return 0; }"


def sums(profile, where):
    return [profile.total(type, where) for type, _ in profile.sample_types]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_each_way_to_allocate_counts_once(allocator, compiled, tmp_path):
    program = compiled("heap/calls.cc")
    profile = record_heap(tmp_path, program, env=preloading(*ALLOCATORS[allocator]))
    assert [type for type, _ in profile.sample_types] == [
        "alloc_objects",
        "alloc_space",
        "inuse_objects",
        "inuse_space",
    ]
    ways = {name for sample in profile.samples for name in sample.names if name.startswith("by_")}
    assert len(ways) == 20
    for way in ways:
        large = sums(profile, lambda s, way=way: way in s.names and "churn" not in s.names)
        assert large[1::2] == pytest.approx([128 * MIB, 64 * MIB], rel=0.01), way
        assert large[2] == 1, way
        small = sums(profile, lambda s, way=way: way in s.names and "churn" in s.names)
        assert small[1:] == pytest.approx([64 * MIB, 0, 0], rel=0.5), way
        # realloc() also allocates single bytes.
        assert "realloc" in way or small[0] == pytest.approx(small[1] / 8192, rel=0.01), way
    assert mebibytes(profile, "churn", "alloc_space") == pytest.approx(20 * 64, rel=0.1)
    files = {frame.mapping.file for sample in profile.samples for frame in sample.frames}
    assert str(SAMPLER) not in files
    assert "is not shown (use --memory)" in profile.result.stderr
    assert not any(sample.truncated for sample in profile.samples)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("steps", "allocated", "held"),
    [
        ("keep=5 free=2", 5, 3),
        ("keep=5 exec keep=1", 6, 1),
        # A child's frees are not its parent's.
        ("keep=5 fork free=5 keep=1 free=1", 6, 5),
        # More than the first table of the sampler has room for, and than any machine has memory.
        ("keep=6000 free=5990", 6000, 10),
    ],
)
def test_what_is_held_at_the_end(steps, allocated, held, compiled, tmp_path):
    profile = record_heap(tmp_path, compiled("heap/steps.c"), *steps.split())
    assert mebibytes(profile, "keep", "alloc_space") == pytest.approx(allocated * BLOCK, rel=0.15)
    assert mebibytes(profile, "keep") == held * BLOCK
    assert all(s.names[:2] == ["keep", "main"] for s in profile.samples if "keep" in s.names)
    assert not any(name.startswith("[") for sample in profile.samples for name in sample.names)


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc"])
def test_a_block_given_back_by_the_allocators_own_name_is_no_leak(allocator, compiled, tmp_path):
    program = compiled("heap/other_names.c")
    profile = record_heap(tmp_path, program, env=preloading(*ALLOCATORS[allocator]))
    assert mebibytes(profile, "get", "alloc_space") == 3 * BLOCK
    assert (mebibytes(profile, "get"), mebibytes(profile, "grow")) == (0, 2 * BLOCK)
    # The sampler is not taken for either.
    assert subprocess.run([program], env=preloading(SAMPLER)).returncode == 3


def test_an_allocator_in_front_of_the_sampler_leaves_no_false_leak(compiled, tmp_path):
    """jemalloc has no reallocarray(), so that comes to the sampler, but its free() does not."""
    preloads = f"LD_PRELOAD={ALLOCATORS['jemalloc'][0]}:{SAMPLER}"
    profile = record_heap(tmp_path, "env", preloads, compiled("heap/calls.cc"))
    assert mebibytes(profile, "by_reallocarray") == 0


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("musl-gcc", marks=pytest.mark.slow)])
def test_the_children_of_one_parent_do_not_sample_alike(compiler, compiled, tmp_path):
    """If they did, it would be none or all. About 157 of 400 have a sample, give or take 10."""
    profile = record_heap(tmp_path, compiled("heap/steps.c", compiler=compiler), "serve=400")
    assert mebibytes(profile, "serve", "alloc_space") == pytest.approx(100, rel=0.35)


def test_a_program_for_musl(compiled, tmp_path):
    program = compiled("heap/steps.c", compiler="musl-gcc")
    assert mebibytes(record_heap(tmp_path, program, "keep=5", "free=2"), "keep") == 3 * BLOCK


def test_a_running_process_that_has_the_sampler(compiled, spawn, tmp_path):
    steps = ["keep=2", "wait", "free=1", "keep=3", "wait"]
    copy = shutil.copy(SAMPLER, tmp_path)
    process, bystander = (
        spawn(compiled("heap/steps.c"), *steps, env=preloading(copy), **PIPES) for _ in range(2)
    )
    process.stdout.readline()
    bystander.stdout.readline()
    # As after an upgrade.
    Path(copy).unlink()
    with recording(tmp_path / "out.pb.gz", "--heap", "-p", process.pid):
        for each in (process, bystander):
            each.stdin.write(b"\n")
            each.stdout.readline()
    assert mebibytes(read_profile(tmp_path / "out.pb.gz"), "keep") == 3 * BLOCK


def test_a_leak_outlasts_churn_that_profd_falls_behind(compiled, spawn, tmp_path):
    steps = ["wait", "keep=3", *["keep=100", "free=100"] * 150, "wait"]
    process = spawn(compiled("heap/steps.c", "-DOWN_PROBES"), *steps, **PIPES)
    process.stdout.readline()
    with recording(tmp_path / "out.pb.gz", "--heap", "-p", process.pid) as recorder:
        recorder.send_signal(signal.SIGSTOP)
        process.stdin.write(b"\n")
        process.stdout.readline()
        recorder.send_signal(signal.SIGCONT)
    assert mebibytes(read_profile(tmp_path / "out.pb.gz")) == 3 * BLOCK


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("flags", "held"), [("-static", 3), pytest.param("-DWITHOUT_FREES", 0, marks=pytest.mark.slow)]
)
def test_another_allocator_with_the_probes(flags, held, compiled, tmp_path):
    program = compiled("heap/steps.c", "-DOWN_PROBES", flags)
    # As a child, it is found only once it runs.
    for start in ([], ["sh", "-c", '"$@"; :', "sh"]):
        profile = record_heap(tmp_path, *start, program, "watched", "keep=5", "free=2")
        assert sums(profile, lambda sample: sample.names[0] == "fire_alloc") == [
            5,
            5 * BLOCK * MIB,
            held,
            held * BLOCK * MIB,
        ]


def test_the_probes_may_have_libdatadogs_name(compiled, tmp_path):
    assembly = compiled("heap/steps.c", "-DOWN_PROBES", "-S").read_text()
    command = ["gcc", "-xassembler", "-", "-o", tmp_path / "steps"]
    subprocess.run(command, input=assembly.replace("otel_memory", "ddheap"), text=True, check=True)
    assert mebibytes(record_heap(tmp_path, tmp_path / "steps", "keep=2", "free=1")) == BLOCK


@pytest.mark.slow
def test_frees_that_come_too_fast_are_counted_and_leave_no_leak(compiled, tmp_path):
    program = compiled("heap/steps.c", "-DOWN_PROBES")
    profile = record_heap(tmp_path, program, "keep=5", "flood_frees=300000", "free=5")
    assert profile.counter("lost samples") > 0
    assert mebibytes(profile, "keep", "alloc_space") == 5 * BLOCK
    assert mebibytes(profile) == 0


def test_lasting_churn_is_thinned_and_a_large_block_among_it_is_not(compiled, tmp_path):
    program = compiled("heap/steps.c", "-DOWN_PROBES")
    profile = record_heap(tmp_path, program, "churn=64000", "keep=3")
    assert int(re.search(r"(\d+) samples in", profile.result.stderr)[1]) < 16000
    assert mebibytes(profile, "churn", "alloc_space") == pytest.approx(1000 * BLOCK, rel=0.25)
    assert (mebibytes(profile, "churn"), mebibytes(profile, "keep")) == (0, 3 * BLOCK)


@pytest.mark.parametrize("flag", ["--cgroup", "--name"])
def test_a_process_that_joins_the_targets_later(flag, compiled, tmp_path):
    name = f"heap{os.getpid()}"
    program = shutil.copy(compiled("heap/steps.c"), tmp_path / name)
    options = {"env": preloading(SAMPLER), **PIPES}
    with Host() as host, own_cgroup() as cgroup:
        joining = ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', cgroup]

        def start(*command):
            process = host.spawn(*command, "wait", **options)
            process.stdout.readline()
            return process

        processes = [start(*joining, program)]
        target = cgroup if flag == "--cgroup" else name
        with recording(tmp_path / "out.pb.gz", "--heap", flag, target, prefix=host.prefix):
            processes += [start(*joining, program, "keep=3", "free=1")]
            processes += [start(compiled("heap/steps.c"), "keep=5")]
        for process in processes:
            process.stdin.close()
    assert mebibytes(read_profile(tmp_path / "out.pb.gz"), "keep") == 2 * BLOCK


def test_senseless_samples_are_counted_as_such(compiled, tmp_path):
    profile = record_heap(tmp_path, compiled("heap/steps.c", "-DOWN_PROBES"), "flood_both=200")
    lost = profile.counter("lost samples")
    assert f"  {lost} were left out, as their probes' arguments" in profile.result.stderr
    assert "fell behind" not in profile.result.stderr


def test_the_users_own_preloads_stay(tmp_path):
    (jemalloc,) = ALLOCATORS["jemalloc"]
    profile = record_heap(tmp_path, "printenv", "LD_PRELOAD", env=preloading(jemalloc))
    assert profile.result.stdout == f"{SAMPLER}:{jemalloc}\n"


def refusal(directory, *arguments):
    message = profd("record", "--heap", "-o", directory / "out.pb.gz", *arguments, status=1).stderr
    assert "use --memory" in message
    return message


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("-static", "is linked statically"),
        pytest.param("-static-pie", "is linked statically", marks=pytest.mark.slow),
        ("-m32", "32-bit"),
    ],
)
def test_a_program_that_cannot_load_the_sampler(flag, reason, compiled, spawn, tmp_path):
    program = compiled("heap/steps.c", flag)
    assert reason in refusal(tmp_path, "--", program)
    assert reason in refusal(tmp_path, "-p", spawn(program, "wait", **PIPES).pid)


def test_other_targets_that_would_give_nothing(spawn, tmp_path):
    program = tmp_path / "program"
    subprocess.run(["gcc", "-xc", "-", "-o", program], input=OWN_MALLOC, text=True, check=True)
    assert "has its own malloc" in refusal(tmp_path, "--", program)
    shutil.copy("/bin/true", program)
    shutil.chown(program, "nobody")
    program.chmod(0o4755)
    assert "gains privileges" in refusal(tmp_path, "--", program)
    message = refusal(tmp_path, "-p", spawn("sleep", 60).pid)
    assert f"has no heap probes (restart it with LD_PRELOAD={SAMPLER}" in message


def test_a_command_of_another_user(tmp_path):
    """Its loader has to read the sampler."""
    folder = Path(subprocess.check_output(["mktemp", "-d"], text=True).strip())
    try:
        program = shutil.copy(PROFD, folder)
        shutil.copy(SAMPLER, folder)
        command = [program, "record", "--heap", "--user", "nobody", "-o", tmp_path / "out.pb.gz"]
        command += ["--", "dd", "if=/dev/zero", "of=/dev/null", "bs=32M", "count=1"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 1
        assert f"the command cannot load {folder / SAMPLER.name}" in result.stderr
        folder.chmod(0o755)
        subprocess.run(command, capture_output=True, check=True)
        # Nor is one used that another user has put there.
        shutil.chown(folder / SAMPLER.name, "nobody")
        assert "is not installed" in subprocess.run(command, capture_output=True, text=True).stderr
    finally:
        shutil.rmtree(folder)
    assert mebibytes(read_profile(tmp_path / "out.pb.gz"), type="alloc_space") >= 32
