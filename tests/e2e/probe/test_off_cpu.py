"""`record --off-cpu` against a program that measures its own waits."""

import os
import signal
import subprocess

import pytest

from support.pprof import decode_profile
from support.probes import record
from support.profd import wait_until
from support.recording import in_kernel, recording


@pytest.fixture
def waits(compiled):
    return compiled("known_waits.c")


def record_scene(waits, directory, *scene):
    """Gives the profile, and the nanoseconds that the program has measured in each function."""
    flags = ["--off-cpu", "--symbols", "names"]
    profile, result = record(*flags, "--", waits, *scene, directory=directory)
    measured = {}
    for function, time in map(str.split, result.stdout.splitlines()):
        measured[function] = measured.get(function, 0) + int(time)
    return profile, measured


def time_in(profile, function, state=None):
    return profile.total(
        "off_cpu", lambda s: function in s.names and state in (None, s.labels["state"])
    )


def start_asleep(spawn, waits, *scene):
    process = spawn(waits, *scene, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    return process


@pytest.mark.sanitized
def test_sleeps_lock_waits_and_pipe_reads_are_found_within_5_percent(waits, tmp_path):
    profile, measured = record_scene(waits, tmp_path, "kinds", 20)
    assert profile.sample_types == [("waits", "count"), ("off_cpu", "nanoseconds")]
    for function, cause in [("in_sleep", "nanosleep"), ("in_lock", "futex"), ("in_pipe", "pipe")]:
        assert time_in(profile, function) == pytest.approx(measured[function], rel=0.05)
        samples = [sample for sample in profile.samples if function in sample.names]
        longest = max(samples, key=lambda sample: sample.values[1])
        assert longest.labels["state"] == "sleeping" and not longest.truncated
        assert any(cause in frame.name for frame in longest.frames if in_kernel(frame))
    # A thread that has just been woken can lose the CPU again, which is a wait but no sleep.
    sleeps = [s for s in profile.samples if {"in_sleep", "do_nanosleep"} <= set(s.names)]
    assert sum(s.values[0] for s in sleeps if s.labels["state"] == "sleeping") == 20


def test_waiting_for_a_cpu_is_told_from_sleeping(waits, tmp_path):
    profile, measured = record_scene(waits, tmp_path, "crowded")
    assert measured["in_spin"] > 100e6
    assert time_in(profile, "in_spin", "runnable") == pytest.approx(measured["in_spin"], rel=0.02)
    assert time_in(profile, "in_naps", "runnable") == pytest.approx(measured["in_naps"], rel=0.05)
    assert time_in(profile, "in_spin", "sleeping") < 0.01 * measured["in_spin"]


@pytest.mark.sanitized
def test_threads_that_sleep_through_the_recording_have_its_length(waits, spawn, tmp_path):
    process = start_asleep(spawn, waits, "asleep", 50)
    profile, _ = record("--off-cpu", "-p", process.pid, "-d", "300ms", directory=tmp_path)
    assert time_in(profile, "in_endless_wait") == pytest.approx(50 * profile.duration, rel=0.05)
    assert profile.share(lambda sample: sample.truncated, "off_cpu") == 0


def test_a_wait_that_outlasts_the_recording_counts_up_to_its_end(waits, spawn, tmp_path):
    script = 'read -r _; exec "$0" asleep 1'
    process = spawn("sh", "-c", script, waits, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with recording(tmp_path / "out.pb.gz", "--off-cpu", "-p", process.pid):
        process.stdin.close()
        process.stdout.readline()
        subprocess.run(["sleep", "0.3"], check=True)
    profile = decode_profile((tmp_path / "out.pb.gz").read_bytes())
    assert 0.25e9 < time_in(profile, "in_endless_wait") < profile.duration


def test_a_file_system_that_hangs_does_not_hold_up_the_sweep(compiled, waits, spawn, tmp_path):
    (tmp_path / "mount").mkdir()
    program = compiled("record/one_file_fs.c", "-lfuse3", "-D_FILE_OFFSET_BITS=64")
    server = spawn("unshare", "--mount", program, waits, tmp_path / "mount")
    path = f"/proc/{server.pid}/root{tmp_path}/mount/program"
    wait_until(lambda: os.path.exists(path))
    process = start_asleep(spawn, waits, "below", path)
    server.send_signal(signal.SIGSTOP)
    flags = ["--off-cpu", "-p", process.pid, "-d", "200ms"]
    profile, _ = record(*flags, directory=tmp_path, timeout=30)
    assert time_in(profile, "in_endless_wait") == pytest.approx(profile.duration, rel=0.05)


def test_a_storm_of_switches_is_sampled_without_bias(waits, tmp_path):
    rounds = 200_000
    profile, measured = record_scene(waits, tmp_path, "busy", rounds)
    assert time_in(profile, "in_short_sleeps") == pytest.approx(
        measured["in_short_sleeps"], rel=0.05
    )
    # These are estimates from a few thousand waits. On one CPU, a round takes two switches.
    switches = profile.total(where=lambda s: {"in_ping", "in_pong"} & set(s.names))
    assert switches == pytest.approx(2 * rounds, rel=0.2)
