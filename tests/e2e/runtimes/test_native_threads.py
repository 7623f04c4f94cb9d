"""Threads that run only native code, in the process of an interpreter."""

import os
import subprocess
from collections import Counter

import pytest
from python_stacks import PROGRAMS

from support.recording import record, samples_in

# By the ending of a script: the interpreter, and a loop of 0.6 s of CPU time.
LOOPS = {
    "php": ("php", "<?php while (($u = getrusage())['ru_utime.tv_sec'] * 1e6"
            " + $u['ru_utime.tv_usec'] < 6e5) for ($i = 0; $i < 1e5; $i++);"),
    "pl": ("/usr/bin/perl", "while ((times)[0] < 0.6) { 1 for 1..1e5 }"),
    "rb": ("/usr/bin/ruby", "100_000.times {} while Process.times.utime < 0.6"),
    "lua": ("lua5.4", "while os.clock() < 0.6 do for i = 1, 1e5 do end end"),
    "jit": ("luajit", "while os.clock() < 0.6 do for i = 1, 1e5 do end end"),
}  # fmt: skip
KNOWN = PROGRAMS / "known_php.php"
SLEEPERS = 900
WORKERS = 20
SECONDS = 2


@pytest.fixture(scope="module")
def library(compiled):
    return compiled("runtimes/native_threads.c", "-shared", "-fPIC")


@pytest.mark.slow
@pytest.mark.parametrize("ending", LOOPS)
def test_a_cut_stack_gets_no_frames_of_another_thread(library, ending, tmp_path):
    interpreter, loop = LOOPS[ending]
    if ending == "pl":
        interpreter = os.environ.get("PROFD_TEST_PERL", interpreter)
    script = tmp_path / f"loop.{ending}"
    script.write_text(loop)
    profile = record(tmp_path, "env", f"LD_PRELOAD={library}", interpreter, script)

    def is_interpreted(sample):
        return any(frame.file.endswith(script.name) for frame in sample.frames)

    native = samples_in(profile, "native_spin")
    assert profile.total(where=is_interpreted) >= 20
    assert sum(sample.values[0] for sample in native if sample.truncated) >= 20
    assert not any(map(is_interpreted, native))


@pytest.mark.slow
def test_many_threads_with_long_walks_neither_hold_up_a_recording_nor_lose_time(
    library, spawn, tmp_path
):
    settings = [f"LD_PRELOAD={library}", f"SLEEPERS={SLEEPERS}"]
    command = ["env", *settings, "php", "-n", KNOWN, 0, "wait_deep"]
    process = spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    profile = record(tmp_path, flags=["--off-cpu", "-p", process.pid, "-d", f"{SECONDS}s"])
    counts, times = Counter(), Counter()
    for sample in profile.samples:
        counts[sample.labels["tid"]] += sample.values[0]
        times[sample.labels["tid"]] += sample.values[1]
    assert profile.duration < 2 * SECONDS * 1e9
    assert list(counts.values()) == [1] * (SLEEPERS + 1)
    assert 0.9 * profile.duration < min(times.values()) <= max(times.values()) <= profile.duration


@pytest.mark.slow
def test_threads_that_a_sweep_had_no_time_for_get_their_frames_later(spawn, tmp_path):
    script = f"for i in $(seq {WORKERS}); do php -n {KNOWN} 0 wait_deep <&3 & done 3<&0; wait"
    process = spawn("sh", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for _ in range(WORKERS):
        process.stdout.readline()
    profile = record(tmp_path, flags=["--off-cpu", "-p", process.pid, "-d", "5s"])
    process.communicate()
    assert len({s.labels["tid"] for s in profile.samples if "wait_deep" in s.names}) == WORKERS
