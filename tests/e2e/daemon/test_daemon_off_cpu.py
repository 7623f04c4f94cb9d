"""The daemon's `off-cpu` key."""

import subprocess

import pytest

from support.pprof import decode_profile


def off_cpu_profiles(daemon):
    files = daemon.host.path(daemon.settings["dir"]).glob("v1/**/off-cpu_*.pb.gz")
    return sorted((decode_profile(path.read_bytes()) for path in files), key=lambda p: p.time)


def start_sleepers(host, program, directory, threads):
    directory.mkdir()
    join = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', directory]
    host.spawn(*join, program, "asleep", threads, stdout=subprocess.PIPE).stdout.readline()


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
        waited = profile.total("off_cpu", lambda s: "in_endless_wait" in s.names)
        assert waited == pytest.approx(2 * profile.duration, rel=0.01)
        assert {sample.labels["cgroup"][-3:] for sample in profile.samples} == {"/in"}
    assert daemon.profiles()[0].sample_types[1] == ("cpu", "nanoseconds")
