"""The daemon's `memory` key."""

import json
import re
import subprocess
from datetime import UTC, datetime

import pytest

from support.daemon import BEARER, Daemon, Host
from support.memory import MIB, mebibytes, memory_limit, needs_room_in_the_ring, stored_profiles
from support.pprof import decode_profile
from support.profd import profd

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}


def near(value):
    return pytest.approx(value, rel=0.2, abs=2)


def next_profile(daemon):
    """One that began after the call."""
    count = len(stored_profiles(daemon, "memory"))
    return daemon.wait_for(lambda: stored_profiles(daemon, "memory")[count + 2 :])[0]


def go_on(process):
    process.stdin.write(b"\n")
    process.stdout.readline()


@pytest.mark.sanitized
@needs_room_in_the_ring
def test_growth_counts_once_and_what_is_held_in_every_interval(steps, tmp_path):
    with Host() as host:
        process = host.spawn(
            steps, "keep_small=30", "wait", "keep=100", "wait", "unmap=50", "wait", **PIPES
        )
        process.stdout.readline()
        daemon = Daemon(host, tmp_path, memory="true")
        go_on(process)
        for _ in range(2):
            profile = next_profile(daemon)
            assert mebibytes(profile, "keep") == near(100)
            assert mebibytes(profile, "keep", "alloc_space") == 0
        own = [sample for sample in profile.samples if sample.labels["comm"] == steps.name]
        assert len({(s.labels["service_name"], s.labels["exe"]) for s in own}) == 1
        assert sum(sample.values[1] for sample in own) / MIB == pytest.approx(130.7, rel=0.01)
        go_on(process)
        assert mebibytes(next_profile(daemon), "keep") == near(50)
        process.stdin.close()
        process.wait()
        assert mebibytes(next_profile(daemon), "keep") == 0
        daemon.stop()
        profiles = stored_profiles(daemon, "memory")
        assert sum(mebibytes(each, "keep", "alloc_space") for each in profiles) == near(100)
        assert not stored_profiles(daemon, "oom")

    def reported(*arguments):
        return decode_profile(profd("report", "-f", "pprof", *arguments, text=False).stdout)

    store = "--dir", tmp_path / "store", "--memory"
    for merged in reported(*store), reported(*tmp_path.glob("store/v1/memory_*")):
        assert (mebibytes(merged, "keep"), mebibytes(merged, "keep", "alloc_space")) == (
            0,
            near(100),
        )
    until = "--until", datetime.fromtimestamp(profile.time / 1e9 + 1e-3, UTC).isoformat()
    assert mebibytes(reported(*store, *until), "keep") == near(100)


def test_a_program_that_is_excluded_has_no_total(steps, tmp_path):
    with Host() as host:
        host.spawn(steps, "keep=30", "wait", **PIPES).stdout.readline()
        daemon = Daemon(host, tmp_path, memory="true", exclude_comm=steps.name)
        next_profile(daemon)
        samples = [s for each in stored_profiles(daemon, "memory") for s in each.samples]
        assert {"sleep", steps.name} & {sample.labels["comm"] for sample in samples} == {"sleep"}


@pytest.mark.sanitized
@needs_room_in_the_ring
def test_a_process_that_runs_out_of_memory_leaves_its_last_words(steps, tmp_path):
    with memory_limit(200 * MIB) as limited, Host() as host:
        daemon = Daemon(host, tmp_path, memory="true", interval="10m")
        host.spawn(*limited, steps, "keep_small=40", "churn=100", "keep=400").wait()
        (profile,) = daemon.wait_for(lambda: stored_profiles(daemon, "oom"))
        daemon.wait_for(lambda: daemon.metrics()["oom_profiles_total"] == 1)
        (mark,) = json.loads(daemon.get("/api/timeline?kind=memory", BEARER).body)["kills"]
        assert (mark["comm"], mark["bytes"] / MIB) == (steps.name, near(200))
        daemon.stop()
        assert steps.name in profd("report", "--dir", tmp_path / "store", "--oom", "--list").stdout
        assert mebibytes(stored_profiles(daemon, "memory")[0], "keep") == 0
    assert profile.sample_types == [("inuse_space", "bytes")]
    assert mebibytes(profile, "keep") == near(158)
    assert mebibytes(profile, "keep_small") == near(40)
    assert mebibytes(profile, "churn") == 0
    assert {sample.labels["comm"] for sample in profile.samples} == {steps.name}
    heading, first, second = re.search(r"(the OOM killer.*)\n(.*)\n(.*)", daemon.log).groups()
    assert f"ended {steps.name} (process " in heading
    assert re.search(r"1\d\dM  keep < take_steps < main <", first), daemon.log
    assert "keep_small < take_steps" in second


def test_many_small_victims_are_counted_and_do_not_crowd_out_a_large_one(steps, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, memory="true", interval="10m")
        for size, count in (8, 30), (64, 1):
            with memory_limit(size * MIB) as limited:
                host.run(
                    *limited, "sh", "-c", f"for _ in `seq {count}`; do {steps} keep=99; done; :"
                )
        daemon.wait_for(lambda: daemon.metrics()["oom_kills_total"] == 31)
        daemon.wait_for(lambda: any(mebibytes(p) > 40 for p in stored_profiles(daemon, "oom")))
        assert daemon.metrics()["oom_profiles_total"] < 26


def test_the_last_profile_says_that_nothing_is_held_even_without_samples(steps, tmp_path):
    with Host() as host:
        process = host.spawn(steps, "keep=30", "wait", **PIPES)
        process.stdout.readline()
        daemon = Daemon(
            host, tmp_path, memory="true", exclude_comm="profd*, sh, sleep", label="host=new"
        )
        assert mebibytes(next_profile(daemon)) == near(30)
        process.stdin.close()
        process.wait()
        assert next_profile(daemon).samples == []
        daemon.stop()
    assert "nothing was held" in profd("report", *tmp_path.glob("store/v1/memory_*")).stderr
