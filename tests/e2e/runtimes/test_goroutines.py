"""Parked goroutines in recordings of wall time."""

import platform
import re
import subprocess

import pytest

from support.names import go_build, marked_line
from support.recording import record, user_names
from support.tasks import GO_SOURCE, PIPES, play

STRIPPED = "-ldflags=-s -w"
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"


@pytest.fixture(scope="module")
def program(go, tmp_path_factory):
    return go_build([GO_SOURCE], tmp_path_factory.mktemp("go") / "waits", STRIPPED, go=go)


def parked(profile):
    return [sample for sample in profile.samples if "tid" not in sample.labels]


def check_waits(scene):
    assert len(scene.measured) == 6
    for function, seconds in scene.measured.items():
        assert scene.seconds(function) == pytest.approx(seconds, rel=0.05), function

    waiter = scene.longest("main.wantLock")
    assert re.fullmatch(r"goroutine \d+", waiter.labels["task"])
    expected = {"state": "sleeping", "trace_id": TRACE_ID, "route": "/cart"}
    assert expected.items() <= waiter.labels.items()
    assert "pid" in waiter.labels and not {"tid", "thread_name"} & waiter.labels.keys()
    lines = {frame.name: frame.line for frame in waiter.frames}
    assert lines["main.wantLock"] == marked_line("tasks/waits.go", "lock")
    assert "trace_id" not in scene.longest("main.holdLock").labels
    assert scene.longest("main.receive").names.count("main.descend") == 101
    # The first thread's records may lie in a page of the file, which is not read while it sleeps.
    on_thread = scene.longest("main.sleepInKernel").labels
    assert on_thread["tid"] == on_thread["pid"] or "task" in on_thread
    for sample in parked(scene.profile):
        assert sample.names[-1] == "runtime.goexit"
        assert any(name.startswith("main.") for name in sample.names), sample.names


def test_each_wait_gets_its_time_once_and_in_its_slice(program, spawn, tmp_path):
    scene = play(spawn(program, "waits", "1s", **PIPES), tmp_path)
    check_waits(scene)
    early, late = scene.sliced("--to", "1150ms"), scene.sliced("--from", "1650ms")
    assert early.seconds("main.wantLock") > 0.5 and not early.samples("main.later")
    assert late.seconds("main.later") > 0.5 and not late.samples("main.wantLock")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("go", "flags", "cgo"),
    [
        ("debian", ["-ldflags=-s -w -linkmode=external"], "1"),
        ("1.26", ["-buildmode=pie", STRIPPED], "0"),
        ("1.26", ["-gcflags=all=-N -l"], "0"),
        *((f"1.{minor}", [STRIPPED], "0") for minor in range(20, 26)),
    ],
)
def test_other_builds_are_read(go, flags, cgo, spawn, tmp_path):
    built = go_build([GO_SOURCE], tmp_path / "waits", *flags, go=go, CGO_ENABLED=cgo)
    check_waits(play(spawn(built, "waits", "1s", **PIPES), tmp_path))


def test_those_that_wait_for_a_processor_are_runnable(program, spawn, tmp_path):
    scene = play(spawn(program, "crowd", "600ms", **PIPES), tmp_path)
    waiting = [s for s in scene.samples("main.spin") if "tid" not in s.labels]
    assert {sample.labels["state"] for sample in waiting} == {"runnable"}
    assert not any(sample.truncated for sample in waiting)
    assert len({sample.labels["task"] for sample in waiting}) == 3
    # Two of the three wait at any time.
    share = sum(sample.values[1] for sample in waiting) / 1e9 / scene.measured["main.spin"]
    assert share == pytest.approx(2 / 3, abs=0.1)
    running = scene.samples("main.spin", state="running")
    named = [s for s in running if s.labels.get("task") in {w.labels["task"] for w in waiting}]
    assert sum(s.values[1] for s in named) > 0.7 * sum(s.values[1] for s in running)


@pytest.mark.slow
def test_stacks_that_change_meanwhile_are_never_mixed(program, tmp_path):
    options = {"flags": ["--wall"], "stdin": subprocess.DEVNULL}
    samples = parked(record(tmp_path, program, "churn", "700ms", **options))
    found = set()
    for sample in samples:
        assert sample.names[-1] == "runtime.goexit"
        found.add(tuple(name for name in sample.names if re.match(r"main\.(left|right)", name)))
    whole = {("main.leftInner", "main.left"), ("main.rightInner", "main.right")}
    assert whole <= found <= whole | {(), ("main.left",), ("main.right",)}


@pytest.mark.slow
def test_many_goroutines_add_up_and_have_few_names(program, spawn, tmp_path):
    scene = play(spawn(program, "idle", "2s", 100_000, **PIPES), tmp_path)
    each = scene.seconds("main.receive") / 100_000
    assert each == pytest.approx(scene.profile.duration / 1e9, rel=0.05)
    names = {sample.labels["task"] for sample in parked(scene.profile)}
    assert "[other]" in names and 900 < len(names) <= 1001


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there is clone's code known")
def test_both_threads_are_whole_in_clone(go, spawn, tmp_path):
    built = go_build([GO_SOURCE], tmp_path / "waits", STRIPPED, go=go, CGO_ENABLED="0")
    scene = play(spawn(built, "threads", "1s", **PIPES), tmp_path, "-F", 999)
    cloning = [s for s in scene.profile.samples if user_names(s)[:1] == ["runtime.clone"]]
    # After an interrupt, the two instructions that both threads run have no rule.
    in_call = [s for s in cloning if any(re.search("sys_clone|from_fork", n) for n in s.names)]
    assert not any(sample.truncated for sample in in_call)
    callers = {"".join(user_names(sample)[1:2]).removesuffix(".func1") for sample in in_call}
    assert callers == {"", "runtime.newosproc"}
