"""Whose goroutines and asyncio tasks are read, where processes are not chosen by their ids."""

import os

import pytest

from support.tasks import PIPES, PYTHON_SOURCE, play

pytestmark = pytest.mark.slow

PYTHON = ["/usr/bin/python3", PYTHON_SOURCE, "leaves", 0.4]


def check_absence(scene):
    assert not scene.samples("unseen")
    for function, seconds in scene.measured.items():
        assert scene.seconds(function) == pytest.approx(seconds, rel=0.2), function


def test_a_process_is_not_read_while_it_has_another_name(host, tmp_path):
    rename = "open('/proc/self/comm', 'w').write('wanted')"
    start = f"import runpy, sys; {rename}; del sys.argv[0]; runpy.run_path(sys.argv[0])"
    steps = ["LEAVE=/proc/self/comm other", "RETURN=/proc/self/comm wanted"]
    process = host.spawn("env", *steps, PYTHON[0], "-c", start, *PYTHON[1:], **PIPES)
    check_absence(play(process, tmp_path, target=["--name", "wanted"], prefix=host.prefix))


def test_a_process_is_not_read_while_it_is_in_another_cgroup(cgroup, spawn, tmp_path):
    wanted, other = cgroup / "wanted", cgroup / "other"
    wanted.mkdir()
    other.mkdir()
    steps = {"LEAVE": f"{other}/cgroup.procs 0", "RETURN": f"{wanted}/cgroup.procs 0"}
    process = spawn(*PYTHON, env=os.environ | steps, **PIPES)
    (wanted / "cgroup.procs").write_text(str(process.pid))
    scene = play(process, tmp_path, target=["--cgroup", wanted])
    process.communicate("\n")
    check_absence(scene)
