"""Under the daemon, a runtime's process has its frames though it ends before the next drain."""

import os
import signal
from contextlib import contextmanager

import pytest
from python_stacks import KNOWN, bare_names

from support.daemon import Daemon, Host
from support.debian import DEBIAN
from support.pythons import python_program

pytestmark = pytest.mark.own_daemon

MISSING = 'missing_runtime_frames_total{profile="cpu"}'
LOOP = "_PyEval_EvalFrameDefault"


@contextmanager
def paused(daemon):
    """Nothing is drained, so profd can tell BPF nothing of the processes that run meanwhile."""
    os.kill(daemon.pid, signal.SIGSTOP)
    yield
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_for_intervals(2)


LAUNCHERS = {"shared": [], "shared_with_lookalikes": ["-DLOOKALIKES"]}


@pytest.fixture(
    params=[
        "debian",
        *LAUNCHERS,
        *(pytest.param(v, marks=pytest.mark.slow) for v in ("3.9", "3.14")),
    ]
)
def python(request, compiled):
    if request.param in LAUNCHERS:
        return compiled(
            "runtimes/python_launcher.c", f"-lpython{DEBIAN.python}", *LAUNCHERS[request.param]
        )
    return python_program(request.param)


def test_only_the_first_process_of_an_interpreter_lacks_frames_and_is_counted(python, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path)
        with paused(daemon):
            host.run(python, KNOWN, 0.15, "chain")
        daemon.wait_for(lambda: daemon.metrics()[MISSING] >= 10)
        with paused(daemon):
            for _ in range(3):
                host.run(python, KNOWN, 0.05, "chain")
        daemon.stop()
        samples = [s for profile in daemon.profiles() for s in profile.samples]
    assert sum(s.values[0] for s in samples if bare_names(s)[-2:] == ["parse", "spin"]) >= 15
    first = next(s.labels["pid"] for s in samples if LOOP in s.names)
    assert len({s.labels["pid"] for s in samples if "spin" in s.names} - {first}) == 3


def test_a_jvm_is_read_before_it_ends(java, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=49)
        for _ in range(2):
            host.run(*java, "demo.KnownCalls", 400, "chain")
        daemon.stop()
        samples = [s for profile in daemon.profiles() for s in profile.samples]
    in_job = [sample for sample in samples if sample.labels["thread_name"] == "chain"]
    named = sum(sample.values[0] for sample in in_job if "demo.KnownCalls.chain" in sample.names)
    assert named >= max(10, 0.6 * sum(sample.values[0] for sample in in_job))
