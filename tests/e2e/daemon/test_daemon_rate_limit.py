"""A kernel.perf_event_max_sample_rate that is low, as far as profd can tell by reading it.
record/test_kernel_limits.py lowers the real one."""

import subprocess

import pytest

from support.pprof import decode_profile
from support.recording import recording

SHOWING = 'mount --bind "$0" /proc/sys/kernel/perf_event_max_sample_rate && exec "$@"'


def test_the_daemon_starts_under_a_low_limit_and_follows_it(start, host, load, tmp_path):
    limit = tmp_path / "limit"
    limit.write_text("3000\n")
    daemon = start(frequency=2999, prefix=["sh", "-c", SHOWING, limit])
    assert "takes 1 sample in 2" in daemon.log
    for value, words in [(250000, "2999 Hz again"), (1500, "takes 1 sample in 4")]:
        host.run(load, 0.3)
        with limit.open("r+") as file:
            file.write(f"{value:06}\n")
        daemon.wait_for_log(words)
    host.run(load, 0.3)
    daemon.stop()
    samples = daemon.samples("steady_work")
    assert sum(sample.values[1] for sample in samples) == pytest.approx(0.9e9, rel=0.15)
    assert all(sample.values[1] == sample.values[0] * (10**9 // 2999) for sample in samples)
    assert daemon.log.count("perf_event_max_sample_rate") == 3


def test_record_follows_a_limit_that_falls(load, spawn, tmp_path):
    limit, path = tmp_path / "limit", tmp_path / "out.pb.gz"
    limit.write_text("100000\n")
    target = spawn("sh", "-c", 'read -r go; exec "$0" 0.8', load, stdin=subprocess.PIPE)
    prefix = ["unshare", "--mount", "sh", "-c", SHOWING, limit]
    with recording(path, "-p", target.pid, "-F", 2999, prefix=prefix) as process:
        with limit.open("r+") as file:
            file.write("001500\n")
        target.communicate(b"\n")
    assert process.messages.count("takes 1 sample in 4") == 1
    assert decode_profile(path.read_bytes()).total("cpu") == pytest.approx(0.8e9, rel=0.15)
