"""The daemon drains every two seconds, and in between only for a file that it has not seen."""

import os
import re
import shutil
import subprocess
import time

import pytest

from support.procfs import of_each_thread

RUNS = 100
# For this long after a change, profd expects a file to change again.
FRESH_SECONDS = 5 * 60


def wake_ups(daemon):
    statuses = of_each_thread(daemon.pid, "status")
    (status,) = (text for text in statuses if "profd-drain" in text)
    return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)", status, re.M)[1])


def run_often(host, shell):
    """Each run takes a few milliseconds."""
    count = "i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); done"
    host.run("sh", "-c", f"for _ in $(seq {RUNS}); do {shell} -c '{count}'; done")


def test_a_library_that_is_loaded_late_and_then_deleted_has_names(start, host, compiled, tmp_path):
    daemon = start(interval="1h")
    # One of them might meet a regular drain.
    names = "first", "other", "third"
    for name in names:
        plugin = compiled("record/named.c", f"-DNAME={name}", "-shared", "-fPIC")
        host.run(compiled("record/lives.c"), "late_plugin", shutil.copy(plugin, tmp_path / name))
    daemon.stop()
    for name in names:
        assert sum(sample.values[0] for sample in daemon.samples(name)) > 30


def test_new_processes_of_a_familiar_program_do_not_wake_it(start, host):
    files = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))
    if any(time.time() - os.stat(path).st_ctime < FRESH_SECONDS for path in ["/bin/sh", *files]):
        pytest.skip("the shell has only just been installed")
    daemon = start(interval="1h", frequency=499)
    run_often(host, "/bin/sh")
    before = wake_ups(daemon)
    run_often(host, "/bin/sh")
    woken = wake_ups(daemon) - before
    daemon.stop()
    samples = [s for p in daemon.profiles() for s in p.samples if s.labels["comm"] == "sh"]
    assert len({sample.labels["pid"] for sample in samples}) > RUNS
    assert sum(sample.truncated for sample in samples) <= len(samples) / 20
    assert woken < RUNS / 2


def test_a_program_that_was_just_written_is_opened_before_it_can_be_deleted(start, host, tmp_path):
    daemon = start(interval="1h", frequency=499)
    shell = shutil.copy("/bin/sh", tmp_path / "fresh")
    run_often(host, shell)
    os.unlink(shell)
    daemon.stop()
    samples = [s for p in daemon.profiles() for s in p.samples if s.labels["comm"] == "fresh"]
    assert len(samples) > RUNS / 2
    assert sum(sample.truncated for sample in samples) <= len(samples) / 20
