"""Samples that wait for an unwind worker hold up neither the intervals nor the daemon's end."""

import os
import signal

import pytest

from support.procfs import children, read

PARKED, WAITING = 'parked_samples_total{profile="cpu"}', 'waiting_samples{profile="cpu"}'


def start_stalled(start, **settings):
    """The daemon gives up on the stopped worker three seconds after it has first asked it."""
    daemon = start(frequency=999, **settings)
    (worker,) = (pid for pid in children(daemon.pid) if "unwind" in read(f"/proc/{pid}/cmdline"))
    os.kill(worker, signal.SIGSTOP)
    return daemon


def test_intervals_end_while_samples_are_parked(start, host, load):
    def ends_an_interval():
        daemon = start_stalled(start)
        host.spawn(load, 0.1)
        daemon.wait_for(lambda: daemon.metrics()[PARKED])
        daemon.wait_for_intervals(2)
        metrics = daemon.metrics()
        daemon.kill()
        return metrics[WAITING] and metrics['waiting_bytes{profile="cpu"}']

    # A machine that stands still for seconds lets the stall pass unseen.
    assert any(ends_an_interval() for _ in range(4))


@pytest.mark.sanitized
def test_parked_samples_are_in_the_last_profile(cgroup, start, host, load):
    # With nothing else sampled, it is the load that meets the stopped worker.
    daemon = start_stalled(start, cgroup=cgroup)
    # Paused, it first asks the worker as it stops, and its time is up before the worker's.
    os.kill(daemon.pid, signal.SIGSTOP)
    # After an exec without a fork, the shell's CPU time would count towards the load's.
    host.run("sh", "-c", 'echo $$ >"$0/cgroup.procs" && "$@" && :', cgroup, load, 0.15)
    # nsenter stops when its child does.
    daemon.wait_for(lambda: ") T " in read(f"/proc/{daemon.process.pid}/stat"))
    daemon.process.send_signal(signal.SIGCONT)
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.stop()
    totals = (
        p.total("cpu", lambda s: s.labels["comm"] == load.name[:15]) for p in daemon.profiles()
    )
    assert sum(totals) == pytest.approx(0.15e9, rel=0.2)
