"""`record --wall` and `--wakers`, against programs that measure their own time."""

import subprocess
from itertools import pairwise

import pytest

from support.cpu_limit import cpu_limit
from support.pprof import decode_profile
from support.probes import record
from support.profd import profd
from support.recording import in_kernel, recording
from support.wall import time_by, time_in, waiter, waker

PHASES = ["first_work", "take_nap", "want_lock", "second_work"]
NAMES = ["--symbols", "names"]


@pytest.fixture
def waits(compiled):
    return compiled("known_waits.c")


@pytest.fixture(scope="module")
def phases(compiled, tmp_path_factory):
    """The recording's path and profile, and each phase's start and end within it."""
    directory = tmp_path_factory.mktemp("phases")
    flags = ["--wall", "--wakers", "-F", 999, *NAMES]
    profile, result = record(*flags, "--", compiled("phases.c"), 500, directory=directory)
    times = [int(time) - profile.time for time in result.stdout.split()]
    return directory / "recorded.pb.gz", profile, dict(zip(PHASES, pairwise(times), strict=True))


@pytest.mark.sanitized
def test_each_phase_has_its_time_and_state(phases):
    _, profile, bounds = phases
    assert profile.sample_types == [("samples", "count"), ("wall", "nanoseconds")]
    for function, (start, end) in bounds.items():
        assert time_in(profile, function) == pytest.approx(end - start, rel=0.05)
        assert (time_in(profile, function, "sleeping") == 0) == function.endswith("work")
    assert profile.share(lambda sample: sample.truncated, "wall") == 0


@pytest.mark.parametrize("function", PHASES)
def test_each_phase_is_in_its_slice(phases, function):
    path, _, bounds = phases
    start, end = bounds[function]
    output = path.with_name("slice.pb.gz")
    profd("report", path, "--from", f"{start // 1000}us", "--to", f"{end // 1000}us", "-o", output)
    part = decode_profile(output.read_bytes())
    assert time_in(part, function) == pytest.approx(end - start, rel=0.05)
    assert time_in(part, "main") - time_in(part, function) < 0.01 * (end - start)


def test_a_lock_wait_has_the_holders_stack_and_a_sleep_only_the_interrupts(phases):
    _, profile, _ = phases
    for function, ended_by in [("want_lock", "hold_lock"), ("take_nap", "[interrupt]")]:
        asleep = time_in(profile, function, "sleeping")
        assert time_in(profile, function, "sleeping", ended_by) == asleep
    for sample in profile.samples:
        assert not waker(sample) or sample.names[0] == "try_to_wake_up"
        assert not waker(sample) or sample.labels["state"] == "sleeping"
        if "[interrupt]" in waker(sample):
            assert all(map(in_kernel, sample.frames[: len(waker(sample)) - 1]))


def test_a_waker_that_is_no_target_shows_only_its_name_and_kernel_frames(spawn, tmp_path):
    reader = spawn("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with recording(tmp_path / "out.pb.gz", "--off-cpu", "--wakers", "-p", reader.pid):
        subprocess.run(["dash", "-c", "sleep 0.1; echo"], stdout=reader.stdin, check=True)
        reader.stdout.readline()
    profile = decode_profile((tmp_path / "out.pb.gz").read_bytes())
    (woken,) = (sample for sample in profile.samples if waker(sample))
    assert woken.values[1] > 0.1e9 and "read" in " ".join(waiter(woken))
    *frames, name = woken.frames[: len(waker(woken))]
    assert name.name == "[dash]" and all(map(in_kernel, frames))


def test_each_thread_adds_up_to_the_clock_in_a_storm_of_switches(waits, spawn, tmp_path):
    process = spawn(waits, "busy", 10**9, stdout=subprocess.DEVNULL)
    profile, _ = record("--wall", *NAMES, "-p", process.pid, "-d", "700ms", directory=tmp_path)
    times = time_by(profile, "tid")
    for function in ["main", "in_ping", "in_pong"]:
        (tid,) = {sample.labels["tid"] for sample in profile.samples if function in sample.names}
        assert times[tid] == pytest.approx(profile.duration, rel=1e-6)
    # The two share one CPU.
    running = sum(time_in(profile, function, "running") for function in ["in_ping", "in_pong"])
    assert 0.05 * profile.duration < running < 1.01 * profile.duration


def test_a_long_wait_among_many_short_ones_has_its_whole_length(compiled, tmp_path):
    program = compiled("rare_long_waits.c")
    profile, result = record("--wall", *NAMES, "--", program, directory=tmp_path)
    assert time_in(profile, "wait_long") == pytest.approx(int(result.stdout), rel=0.04)


def test_processes_too_short_to_be_sampled_still_have_their_time(tmp_path):
    script = "for i in $(seq 20); do /bin/true; done"
    profile, _ = record("--wall", "-F", 1, *NAMES, "--", "sh", "-c", script, directory=tmp_path)
    children = [s for s in profile.samples if s.labels["comm"] == "true"]
    running = {s.labels["pid"] for s in children if s.labels["state"] == "running"}
    assert len(running) == 20
    assert sum(s.names == ["[not sampled]"] for s in children) >= 18


def test_a_program_that_a_second_thread_starts_has_its_time(tmp_path):
    script = "import os, threading as t; t.Thread(target=os.execl, args=['/bin/true'] * 2).start()"
    command = ["/usr/bin/python3", "-ISc", script]
    profile, _ = record("--wall", "-F", 1, "--symbols", "none", "--", *command, directory=tmp_path)
    running = [s for s in profile.samples if s.labels["state"] == "running"]
    assert any(sample.labels["tid"] == sample.labels["pid"] for sample in running)


@pytest.mark.parametrize(
    ("mode", "scene", "threads", "rounds"),
    [("--wall", "serving", 1, 80), ("--off-cpu", "serving-pool", 3, 25)],
)
def test_throttled_time_is_that_of_cpu_stat(waits, tmp_path, mode, scene, threads, rounds):
    with cpu_limit(10_000, 50_000) as limit:
        command = [*limit.prefix, waits, scene, rounds]
        profile, _ = record(mode, *NAMES, "--", *command, directory=tmp_path)
        throttled = limit.throttled()
    assert throttled > 0.2e9
    # The kernel counts a CPU once, however many threads wait for it. They do not all end at once.
    assert time_in(profile, state="throttled") / threads == pytest.approx(throttled, rel=0.1)


def test_waiting_for_a_busy_cpu_is_not_throttling(waits, tmp_path):
    with cpu_limit(200_000, 100_000) as limit:
        command = [*limit.prefix, waits, "serving-pool", 20]
        profile, _ = record("--wall", *NAMES, "--", *command, directory=tmp_path)
    assert time_in(profile, state="runnable") > 0.04e9
    assert time_in(profile, state="throttled") == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--wakers"], "--wakers needs --wall or --off-cpu"),
        (["--wall", "--off-cpu"], "give only one of --wall and --off-cpu"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, message):
    assert message in profd("record", *flags, "--", "true", status=2).stderr
