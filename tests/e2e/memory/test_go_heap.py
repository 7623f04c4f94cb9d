"""Heap profiles of Go programs, from their runtime's own samples."""

import itertools
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.daemon import Daemon, Host
from support.heap import SAMPLER
from support.memory import MIB, mebibytes, stored_profiles
from support.names import go_build, run
from support.pprof import read_profile
from support.profd import PROFD, profd
from support.recording import recording

PROGRAMS = Path(__file__).parents[1] / "programs"
SOURCES = [PROGRAMS / "heap_samples.go"]
LEAK = [PROGRAMS / "leaks/leak.go", PROGRAMS / "leaks/sampled.go"]
STRIPPED = "-ldflags=-s -w"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}


@pytest.fixture(scope="module")
def program(go, tmp_path_factory):
    return go_build(SOURCES, tmp_path_factory.mktemp("go") / "samples", STRIPPED, go=go)


def start(spawn, *command):
    """Returns when it first waits."""
    process = spawn(*command, **PIPES)
    process.stdout.readline()
    return process


def go_on(process):
    process.stdin.write(b"\n")
    process.stdout.readline()


@pytest.fixture
def watch(spawn, tmp_path):
    """Records some steps of a running process."""

    def run_steps(program, *during, before=(), flags=()):
        process = start(spawn, program, *before, "wait", *during, "wait")
        with recording(tmp_path / "out.pb.gz", "--heap", "-p", process.pid, *flags):
            go_on(process)
        return read_profile(tmp_path / "out.pb.gz")

    return run_steps


def by_stack(profile):
    """What the program's own functions hold. Go leaves out the root of a goroutine."""
    held = Counter()
    for sample in profile.samples:
        stack = [(f.name, f.line) for f in sample.frames if f.name != "runtime.goexit"]
        if "main.main" in sample.names or "main.small" in sample.names:
            held[tuple(stack), "objects"] += sample.values[2]
            held[tuple(stack), "bytes"] += sample.values[3]
    return {key: value for key, value in held.items() if value and "pprof" not in str(key)}


def check_agreement(watch, program, tmp_path):
    own = tmp_path / "own.pb.gz"
    steps = ["shapes", "keep=20", "churn=50", "collect", "gc_percent=-1", "collect", f"write={own}"]
    profile = watch(program, *steps, flags=["--symbols", "full"])
    theirs = by_stack(read_profile(own))
    assert len(theirs) >= 8
    assert by_stack(profile) == pytest.approx(theirs, abs=2)
    return profile


@pytest.mark.sanitized
def test_every_stack_and_value_agrees_with_the_programs_own_profile(watch, program, tmp_path):
    profile = check_agreement(watch, program, tmp_path)
    assert [kind for kind, _ in profile.sample_types] == [
        *("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")
    ]
    (cut,) = (sample for sample in profile.samples if sample.truncated)
    assert "main.deep" in cut.names
    assert {sample.labels["comm"] for sample in profile.samples} == {"samples"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cgo"),
    [
        (["-buildmode=pie", STRIPPED], "0"),
        (["-ldflags=-s -w -linkmode=external"], "1"),
        (["-buildmode=pie", "-ldflags=-s -w -linkmode=external"], "1"),
        (["-gcflags=all=-N -l"], "0"),
    ],
    ids=["pie", "cgo", "cgo-pie", "debug"],
)
def test_other_builds_agree_too(watch, tmp_path, flags, cgo):
    built = go_build(SOURCES, tmp_path / "samples", *flags, CGO_ENABLED=cgo)
    check_agreement(watch, built, tmp_path)


@pytest.mark.slow
def test_a_toolchain_that_inlines_the_first_function_of_its_table_agrees(watch, tmp_path):
    check_agreement(watch, go_build(SOURCES, tmp_path / "samples", STRIPPED, go="1.23"), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_the_variables_are_found_without_symbols(go, tmp_path, architecture):
    built = go_build(SOURCES, tmp_path / "samples", go=go, GOARCH=architecture)
    symbols = {
        name: range(int(address, 16), int(address, 16) + int(size))
        for address, size, name in re.findall(
            r": (\w+) +(\d+) OBJECT .* runtime\.(\w+)$", run("readelf", "-sW", built), re.M
        )
    }
    # Linking it again without symbols would move them.
    built.write_bytes(
        re.sub(
            rb"runtime(\.(mbuckets|MemProfileRate|allg...)\0)", rb"nothing\1", built.read_bytes()
        )
    )
    found = run(PROFD.parent / "tests/tools/go_heap_layout", built).split()
    buckets, rate, cycle, sweep, goroutines, count = (int(address, 16) for address in found)
    assert (buckets, rate) == (symbols["mbuckets"].start, symbols["MemProfileRate"].start)
    assert cycle == symbols.get("mProfCycle", symbols.get("mProf")).start
    assert sweep in symbols["sweep"]
    assert (goroutines, count) == (symbols["allgptr"].start, symbols["allglen"].start)


def test_the_function_that_keeps_memory_is_told_from_the_one_that_churns(spawn, tmp_path):
    process = start(spawn, go_build(LEAK, tmp_path / "leak"), MIB, 4)
    with recording(tmp_path / "out.pb.gz", "--heap", "-p", process.pid):
        go_on(process)
    profile = read_profile(tmp_path / "out.pb.gz")
    assert mebibytes(profile, "main.keep") == pytest.approx(200, rel=0.1)
    assert mebibytes(profile, "main.churn") < 100
    assert mebibytes(profile, "main.churn", "alloc_space") == pytest.approx(600, rel=0.1)


@pytest.mark.slow
def test_what_c_code_allocates_goes_into_the_same_profile(spawn, tmp_path):
    built = go_build([PROGRAMS / "leaks/cgo.go", LEAK[1]], tmp_path / "cgo", CGO_ENABLED="1")
    process = start(spawn, "env", f"LD_PRELOAD={SAMPLER}", built)
    with recording(tmp_path / "out.pb.gz", "--heap", "-p", process.pid):
        go_on(process)
    profile = read_profile(tmp_path / "out.pb.gz")
    assert mebibytes(profile, "keep_in_c") == mebibytes(profile, "main.keep") == 64
    assert mebibytes(profile, "main.main") == pytest.approx(128, abs=3)


def test_what_was_there_before_has_its_stacks_but_is_not_new(watch, program):
    profile = watch(program, "keep_at_once=30", "collect", before=["rate=1", "keep=40"])
    assert mebibytes(profile, "main.keep") == pytest.approx(40, abs=1)
    assert mebibytes(profile, "main.keep", "alloc_space") == 0
    assert mebibytes(profile, "main.keepAtOnce", "alloc_space") == pytest.approx(30, abs=0.1)


def test_a_collection_counts_before_go_publishes_it(watch, program, tmp_path):
    own = tmp_path / "own.pb.gz"
    steps = ["keep_at_once=100", "sleep=500", f"write={own}"]
    profile = watch(program, *steps, before=["keep=8", "collect"])
    assert mebibytes(read_profile(own), "main.keepAtOnce") == 0
    assert mebibytes(profile, "main.keepAtOnce") == pytest.approx(100, abs=0.1)


def test_since_the_last_collection_what_survived_before_counts_and_garbage_does_not(watch, program):
    steps = ["keep=20", "churn=20"]
    profile = watch(program, *steps, before=["rate=1", "gc_percent=-1", *steps, "collect"])
    assert mebibytes(profile, "main.keep") == pytest.approx(40, abs=1)
    assert mebibytes(profile, "main.churn") < 1


def test_what_is_collected_is_no_longer_held(watch, program):
    profile = watch(program, "drop", "collect", "collect", before=["keep=50", "collect"])
    assert mebibytes(profile, "main.keep") == 0


@pytest.mark.sanitized
def test_a_command_is_shown_as_it_was_just_before_its_end(program, tmp_path):
    script = (
        f"{program} rate=1 churn=30 sleep=500; sleep 0.5; "
        f"{program} rate=1 keep=40 collect sleep=500"
    )
    result = profd("record", "--heap", "-o", tmp_path / "out", "--", "sh", "-c", script)
    profile = read_profile(tmp_path / "out")
    assert mebibytes(profile, "main.keep") == pytest.approx(40, abs=1)
    assert mebibytes(profile, "main.churn") == 0
    assert mebibytes(profile, "main.churn", "alloc_space") == pytest.approx(30, abs=1)
    assert len(re.findall(r"is shown as it was \S+ before it ended", result.stderr)) == 1


def test_a_program_without_samples_is_told_what_it_lacks(program, spawn, tmp_path):
    off = go_build(LEAK[:1], tmp_path / "leak")
    for target in [["--", off, 4096, 1], ["-p", start(spawn, off, 4096, 1).pid]]:
        refusal = profd("record", "--heap", *target, status=1, cwd=tmp_path).stderr
        assert "net/http/pprof" in refusal and "--memory" in refusal
    process = start(spawn, program, "rate=0", "wait")
    refusal = profd("record", "--heap", "-p", process.pid, status=1, cwd=tmp_path).stderr
    assert "MemProfileRate" in refusal
    result = profd("record", "--heap", "--", program, "rate=0", "sleep=300", cwd=tmp_path)
    assert "takes no heap samples" in result.stderr


@pytest.mark.sanitized
def test_the_daemon_has_growth_once_and_what_is_held_each_time(program, tmp_path):
    with Host() as host:
        steps = [
            "rate=1",
            "keep=30",
            "collect",
            "wait",
            "keep=20",
            "spread=5000",
            "collect",
            "wait",
        ]
        process = start(host.spawn, program, *steps)
        daemon = Daemon(host, tmp_path, memory="true")

        def held():
            return [round(mebibytes(p, "main.keep")) for p in stored_profiles(daemon, "heap")]

        daemon.wait_for(lambda: held().count(30) >= 2)
        go_on(process)
        daemon.wait_for(lambda: held().count(50) >= 2)
        daemon.stop()
        profiles = stored_profiles(daemon, "heap")
    assert all(abs(b.time - a.time - a.duration) < 5e7 for a, b in itertools.pairwise(profiles))
    assert round(sum(mebibytes(p, "main.keep", "alloc_space") for p in profiles)) == 20

    def is_spread(sample):
        return "main.branch" in sample.names or sample.names == ["[other]"]

    assert sum(p.total("alloc_objects", is_spread) for p in profiles) >= 5000
    assert max(len(profile.samples) for profile in profiles) <= 1025
    assert all(sample.labels["service_name"] for sample in profiles[-1].samples)
