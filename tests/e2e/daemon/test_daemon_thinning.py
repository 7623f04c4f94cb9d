"""When profd cannot afford every sample it keeps some, weights them, and says so."""

import os
import re
import signal
import time
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from support.cost import bpf_statistics, profiler_seconds
from support.procfs import children
from support.profd import profd, wait_until
from support.recording import cpu_ticks

# With one CPU, the ring and the limit on memory are the same on every host.
ON_ONE_CPU = ["taskset", "-c", 0]
# Whatever the number of CPUs, this is 1% of one.
CEILING_IN_CPUS = 0.01
CEILING = f"{100 * CEILING_IN_CPUS / os.cpu_count():.4f}%"
needs_fast_timer = pytest.mark.skipif(
    "PROFD_IN_GUEST" in os.environ, reason="an emulated timer misses firings at 4,999 Hz"
)


@pytest.fixture(scope="module")
def shares(compiled):
    return compiled("record/shares.c")


@pytest.fixture(scope="module")
def stacks(compiled):
    return compiled("record/stacks.c")


def thinned(daemon, reason, kind="cpu"):
    return daemon.metrics()[f'thinned_samples_total{{profile="{kind}",reason="{reason}"}}']


def seconds_in(profiles, function):
    return sum(p.total("cpu", lambda sample: function in sample.names) for p in profiles) / 1e9


def comments_add_up_to(profiles, name):
    said = (p for p in profiles if any(text.startswith(name) for text in p.comments))
    return sum(profile.counter(name) for profile in said)


def finish(daemon):
    daemon.stop()
    return daemon.profiles()


@contextmanager
def stopped(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    yield
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.process.send_signal(signal.SIGCONT)  # nsenter stops with its child


@needs_fast_timer
def test_past_the_ceiling_samples_are_thinned_and_totals_stay_right(start, host, stacks, shares):
    daemon = start(frequency=4999, max_cpu=CEILING, interval="1h", cpus=0)
    while not thinned(daemon, "max_cpu"):
        host.run(*ON_ONE_CPU, stacks, "deep", 250, 300)
    host.run(*ON_ONE_CPU, shares, "split", 2000)
    assert daemon.metrics()['max_cpu_weight{profile="cpu"}'] > 1
    left_out = thinned(daemon, "max_cpu")
    profiles = finish(daemon)

    assert seconds_in(profiles, "sixty") == pytest.approx(1.2, abs=0.2)
    assert seconds_in(profiles, "thirty") == pytest.approx(0.6, abs=0.2)
    assert comments_add_up_to(profiles, "thinned samples") >= max(left_out, 4999)
    assert comments_add_up_to(profiles, "lost samples") == 0
    assert daemon.log.count("would cost more than max-cpu") == 1
    assert "samples thinned out" in profd("report", "--dir", daemon.settings["dir"]).stdout


def test_under_the_ceiling_nothing_is_thinned(start, host, shares):
    daemon = start(frequency=99, interval="1h")
    host.run(shares, "split", 300)
    profiles = finish(daemon)
    assert seconds_in(profiles, "sixty") > 0
    assert not any("thinned" in text for profile in profiles for text in profile.comments)
    assert "max-cpu" not in daemon.log


@pytest.mark.parametrize(("excluded", "fills_ring"), [("stacks", False), ("another", True)])
def test_a_process_that_is_left_out_takes_no_room_in_the_ring(
    start, host, stacks, excluded, fills_ring
):
    daemon = start(frequency=997, cpus=0, exclude_comm=excluded)
    process = host.spawn(*ON_ONE_CPU, stacks, "deep", 60000, 250)
    (pid,) = wait_until(lambda: children(process.pid))
    wait_until(lambda: cpu_ticks(pid) > 5)
    daemon.wait_for_intervals(2)
    before = thinned(daemon, "behind")
    with stopped(daemon):
        goal = cpu_ticks(pid) + 30
        wait_until(lambda: cpu_ticks(pid) > goal)
    daemon.wait_for_intervals(2)
    assert (thinned(daemon, "behind") > before) == fills_ring


def test_the_ceiling_thins_waits_too(start, host):
    daemon = start(max_cpu="0.001%", off_cpu="true", frequency=19)
    host.spawn("sh", "-c", "while sleep 0.01; do :; done")
    daemon.wait_for(lambda: thinned(daemon, "max_cpu", "off-cpu"))
    assert daemon.metrics()['max_cpu_weight{profile="cpu"}'] == 19


@pytest.mark.slow
def test_a_minute_costs_no_more_than_the_ceiling(start, host, stacks):
    daemon = start(frequency=1999, max_cpu=CEILING, interval="10s", listen="off")
    host.spawn(stacks, "deep", 600000, 300)
    with bpf_statistics():
        spent = [sum(profiler_seconds(daemon.pid))]
        for _ in range(13):
            time.sleep(10)
            spent.append(sum(profiler_seconds(daemon.pid)))
    minutes = [late - early for early, late in zip(spent, spent[6:], strict=False)]
    assert max(minutes) <= 60 * CEILING_IN_CPUS
    assert minutes[-1] > 60 * CEILING_IN_CPUS / 2


@needs_fast_timer
def test_a_ring_that_fills_up_thins_samples_in_place_of_losing_them(start, host, shares):
    daemon = start(frequency=4999, interval="1h", cpus=0)
    with stopped(daemon):
        host.run(*ON_ONE_CPU, shares, "split", 1400)
    assert daemon.wait_for(lambda: thinned(daemon, "behind")) > 300
    profiles = finish(daemon)
    assert seconds_in(profiles, "main") == pytest.approx(1.4, rel=0.15)
    assert comments_add_up_to(profiles, "lost samples") == 0


def test_samples_that_do_not_fit_are_lost_with_all_their_weight(start, host, stacks):
    # Four such stacks fill the ring so far that one sample in 8 is tried, and does not fit.
    # A sample on the way down would leave less room, and far fewer tries to judge by.
    process = host.spawn(
        *ON_ONE_CPU, stacks, "deep_on_request", 1500, 3300, stdin=PIPE, stdout=PIPE
    )
    process.stdout.readline()
    daemon = start(frequency=1999, interval="1h", cpus=0)
    with stopped(daemon):
        process.communicate()
    profiles = finish(daemon)
    assert comments_add_up_to(profiles, "lost samples") == pytest.approx(3000, rel=0.25)


def test_a_profile_that_fills_up_thins_samples_in_place_of_dropping_them(start, host, shares):
    daemon = start(frequency=1299, interval="1h", cpus=0)
    seconds = 0
    while thinned(daemon, "memory") < 500:
        assert seconds < 30
        host.run(*ON_ONE_CPU, shares, "wander", 500)
        seconds += 0.5
    daemon.stop()
    # Decoding so large a profile here would take long.
    flags = "--dir", daemon.settings["dir"], "--focus", "^wander$", "--rows", 1
    heading = profd("report", *flags).stdout
    assert float(re.search(r"([\d.]+)s of", heading)[1]) == pytest.approx(seconds, rel=0.1)
    assert "samples thinned out" in heading
    assert "lost" not in heading
