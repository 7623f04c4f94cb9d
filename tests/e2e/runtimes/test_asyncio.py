"""asyncio's tasks in recordings of wall time."""

import subprocess

import pytest
from python_stacks import minor_of

from support.names import marked_line
from support.pythons import python_program
from support.recording import record
from support.tasks import PIPES, PYTHON_SOURCE, play

VERSIONS = ["debian"] + [
    pytest.param(version, marks=pytest.mark.slow)
    for version in ("3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t")
]


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def scene_of(version, spawn, tmp_path):
    def run(*arguments):
        return play(spawn(python_program(version), PYTHON_SOURCE, *arguments, **PIPES), tmp_path)

    return run


def own_frames(sample):
    """From the root."""
    return [frame for frame in reversed(sample.frames) if frame.file == str(PYTHON_SOURCE)]


def own_names(sample):
    return [frame.name.split()[0] for frame in own_frames(sample) if "<module>" not in frame.name]


def test_each_wait_gets_its_time_once_and_stands_on_its_awaiters(scene_of, version):
    scene = scene_of("waits", 1)
    assert len(scene.measured) == (10 if minor_of(version) >= 11 else 9)
    for function, seconds in scene.measured.items():
        assert scene.seconds(function) == pytest.approx(seconds, rel=0.05), function
        names = own_names(scene.longest(function))
        assert names[:4] == ["main", "waits", "timed", function]
        assert names[-1] == ("want_lock" if function == "want_lock" else "pause")

    child = scene.longest("by_task")
    assert {"task": "child", "state": "sleeping"}.items() <= child.labels.items()
    assert not {"tid", "thread_name"} & child.labels.keys()
    lines = [marked_line("tasks/awaits.py", name) for name in ("task", "pause")]
    assert [frame.line for frame in own_frames(child)[-2:]] == lines
    assert scene.longest("later").labels["task"] == "Task-1"
    early, late = scene.sliced("--to", "1150ms"), scene.sliced("--from", "1650ms")
    assert early.seconds("want_lock") > 0.5 and not early.samples("later")
    assert late.seconds("later") > 0.5 and not late.samples("want_lock")


def test_a_task_on_a_thread_stands_on_its_awaiters(scene_of):
    # Long, as a stall of a busy host at either end is not seen by two polls.
    scene = scene_of("runs", 1.6)
    for function, task in [("spin", "spinner"), ("block", "blocker")]:
        awaiter = f"await_{function}"
        assert scene.seconds(awaiter) == pytest.approx(scene.measured[awaiter], rel=0.1)
        sample = scene.longest(function)
        assert own_names(sample) == ["main", "runs", "timed", awaiter, function]
        assert sample.labels["task"] == task and "tid" in sample.labels


@pytest.mark.slow
def test_a_task_never_gets_the_awaiters_of_one_that_had_its_memory(version, tmp_path):
    command = [python_program(version), PYTHON_SOURCE, "churn", 0.7]
    profile = record(tmp_path, *command, flags=["--wall"], stdin=subprocess.DEVNULL)
    found = {
        tuple(name for name in own_names(sample) if name.startswith(("left", "right")))
        for sample in profile.samples
    }
    whole = {("left", "left_inner"), ("right", "right_inner")}
    assert whole <= found
    assert {names for names in found if len(names) > 1} == whole


@pytest.mark.slow
def test_tasks_that_await_each_other_are_shown_once(scene_of):
    scene = scene_of("deadlock", 0.5)
    assert own_names(scene.longest("await_other")) == ["await_other"] * 2
    assert scene.seconds("await_other") == pytest.approx(scene.measured["later"], rel=0.1)


@pytest.mark.slow
def test_a_forked_child_does_not_wait_in_its_copies_of_tasks(scene_of):
    scene = scene_of("forks", 1)
    assert len({sample.labels["pid"] for sample in scene.profile.samples}) == 2
    assert scene.seconds("later") == pytest.approx(scene.measured["later"], rel=0.05)


@pytest.mark.slow
def test_many_tasks_add_up(scene_of):
    scene = scene_of("later", 1, 10_000)
    each = scene.seconds("idle") / 10_000
    assert each == pytest.approx(scene.profile.duration / 1e9, rel=0.05)
