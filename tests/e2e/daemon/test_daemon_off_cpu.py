"""The daemon's `off-cpu` key."""

import subprocess

import pytest

from support.cost import BPF_MAP_TYPE_RINGBUF, bpf_objects
from support.cpu_limit import cpu_limit
from support.daemon import BEARER
from support.pprof import decode_profile
from support.procfs import read
from support.wall import time_in


def off_cpu_profiles(daemon):
    files = daemon.host.path(daemon.settings["dir"]).glob("v1/**/off-cpu_*.pb.gz")
    return sorted((decode_profile(path.read_bytes()) for path in files), key=lambda p: p.time)


def waits_in(profile):
    return profile.total("off_cpu", lambda sample: "in_endless_wait" in sample.names)


def start_sleepers(host, program, directory, threads, scene="asleep"):
    directory.mkdir()
    join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', directory]
    host.spawn(*join, program, scene, threads, stdout=subprocess.PIPE).stdout.readline()


@pytest.mark.sanitized
def test_each_interval_has_its_part_of_a_wait(cgroup, start, host, compiled):
    start_sleepers(host, compiled("known_waits.c"), cgroup / "in", 2)
    start_sleepers(host, compiled("known_waits.c"), cgroup / "out", 5)
    daemon = start(off_cpu="true", cgroup=cgroup / "in")
    daemon.wait_for(lambda: len(off_cpu_profiles(daemon)) >= 3)
    assert daemon.reload(off_cpu="false")
    profiles = off_cpu_profiles(daemon)
    daemon.wait_for_intervals(2)
    daemon.stop()

    assert len(off_cpu_profiles(daemon)) == len(profiles)
    for profile in profiles[1:3]:
        assert waits_in(profile) == pytest.approx(2 * profile.duration, rel=0.01)
        assert {sample.labels["cgroup"][-3:] for sample in profile.samples} == {"/in"}
    assert daemon.profiles()[0].sample_types[1] == ("cpu", "nanoseconds")


def test_more_sleepers_than_can_be_parked_have_whole_stacks(cgroup, start, host, compiled):
    def has_all(profile):
        return waits_in(profile) > 999.5 * profile.duration

    start_sleepers(host, compiled("known_waits.c"), cgroup / "in", 1000, "deep")
    daemon = start(off_cpu="true", cgroup=cgroup / "in")
    daemon.wait_for(lambda: any(map(has_all, off_cpu_profiles(daemon))))
    daemon.stop()
    for profile in off_cpu_profiles(daemon):
        assert not any(sample.truncated for sample in profile.samples)


def test_throttled_time_adds_up_across_intervals(start, host, compiled):
    scene = [compiled("known_waits.c"), "serving", 8]
    daemon = start(off_cpu="true", exclude_comm="profd*")
    # It waits too seldom to be thinned, and most of its stops hold the end of an interval.
    with cpu_limit(4_000, 170_000) as limit:
        output, _ = host.spawn(*limit.prefix, *scene, stdout=subprocess.PIPE).communicate()
        by_kernel = limit.throttled()
    daemon.stop()
    profiles, away = off_cpu_profiles(daemon), int(output.split()[1])
    waits = [time_in(profile, "in_requests") for profile in profiles]
    throttled = [time_in(profile, "in_requests", "throttled") for profile in profiles]
    assert sum(waits) == pytest.approx(away, rel=0.1)
    assert sum(map(bool, throttled)) >= 2
    # The kernel's figure also has the main thread's time, on another CPU.
    assert 0.6 * away < sum(throttled) < 1.1 * by_kernel


def kernel_objects(daemon):
    """How many BPF rings and perf rings the daemon has mapped."""
    maps = read(f"/proc/{daemon.pid}/maps")
    types = [fields["map_type"] for fields in bpf_objects(daemon.pid, "map_id")]
    return types.count(BPF_MAP_TYPE_RINGBUF), maps.count("[perf_event]")


@pytest.mark.sanitized
def test_both_kinds_share_one_recorder_and_keep_their_samples_apart(start, host, load, compiled):
    daemon = start(frequency=999)
    alone = kernel_objects(daemon)
    assert daemon.reload(off_cpu="true")
    assert kernel_objects(daemon) == alone

    host.spawn(compiled("known_waits.c"), "asleep", 2, stdout=subprocess.PIPE).stdout.readline()
    host.run(load, 0.5)
    daemon.wait_for(lambda: any(map(waits_in, off_cpu_profiles(daemon))))
    metrics = daemon.metrics()
    daemon.stop()

    busy = daemon.samples("steady_work")
    assert sum(sample.values[1] for sample in busy) == pytest.approx(0.5e9, rel=0.2)
    assert all(sample.values[1] == sample.values[0] * (10**9 // 999) for sample in busy)
    assert not any("state" in s.labels for profile in daemon.profiles() for s in profile.samples)
    assert all("state" in s.labels for profile in off_cpu_profiles(daemon) for s in profile.samples)
    assert metrics['samples_total{profile="off-cpu"}'] > 0
    assert 'cached_files{profile="off-cpu"}' not in metrics


@pytest.mark.sanitized
def test_a_capture_of_cpu_time_takes_nothing_from_the_waits(cgroup, start, host, compiled):
    start_sleepers(host, compiled("known_waits.c"), cgroup / "in", 2)
    daemon = start(off_cpu="true", cgroup=cgroup / "in")
    daemon.wait_for(lambda: len(off_cpu_profiles(daemon)) >= 2)
    first = len(off_cpu_profiles(daemon))
    captured = decode_profile(daemon.get("/debug/pprof/profile?seconds=1", BEARER).body)
    daemon.wait_for_intervals(4)
    profiles = off_cpu_profiles(daemon)[first:]
    daemon.stop()

    assert captured.sample_types[1] == ("cpu", "nanoseconds")
    duration = sum(profile.duration for profile in profiles)
    assert sum(map(waits_in, profiles)) == pytest.approx(2 * duration, rel=0.01)
    assert duration == pytest.approx(
        profiles[-1].time + profiles[-1].duration - profiles[0].time, rel=0.01
    )


WORKS_AND_WAITS = """
import time
def work():
    end = time.process_time() + 0.004
    while time.process_time() < end:
        sum(range(500))
def rest():
    time.sleep(0.004)
while True:
    work()
    rest()
"""


@pytest.mark.sanitized
def test_one_interpreter_has_its_own_frames_in_both_kinds(start, host):
    """The two kinds' samples alternate, so what is remembered for one must not serve the other."""

    def sleeps():
        samples = [s for profile in off_cpu_profiles(daemon) for s in profile.samples]
        return [s for s in samples if "clock_nanosleep" in s.names and "<module>" in s.names]

    daemon = start(off_cpu="true")
    host.spawn("/usr/bin/python3", "-Ic", WORKS_AND_WAITS)
    daemon.wait_for(lambda: len(sleeps()) >= 5 and len(daemon.samples("work")) >= 5)
    daemon.stop()

    for samples, function in (sleeps(), "rest"), (daemon.samples("work"), "work"):
        for sample in samples:
            own = [name for name in sample.names if name in ("work", "rest", "<module>")]
            assert own == [function, "<module>"]
            assert sample.labels["comm"] == "python3"
