"""Hosts that are odd or hostile. What changes the whole machine happens in a guest."""

import os
import re
import shutil
import time
from pathlib import Path

import pytest

from support.guest import KERNELS, run_in_guest
from support.pprof import decode_profile
from support.procfs import children

pytestmark = pytest.mark.slow

PRELUDE = r"""
await() { for _ in $(seq 600); do eval "$1" && return; sleep 0.2; done; echo "never: $1"; false; }
start() {
    "$PROFD" run --dir "$1" --interval 1s --frequency 97 --max-cpu 100% --min-free 0 \
        "${@:2}" 2>"$1.log" &
    daemon=$! store=$1
    await "grep -q started: $1.log"
}
# An emulated CPU may be too slow for the time that SIGTERM leaves.
stored() { find "$store" -name '*.pb.gz' | wc -l; }
stop() { goal=$(($(stored) + 2)); await '(($(stored) >= goal))'; kill -9 $daemon; }
burn() { cp daemon_load "/tmp/$1"; taskset -c "$2" "/tmp/$1" 1; }
trap 'tail ./*.log' EXIT
"""


@pytest.fixture
def guest(load, tmp_path):
    shutil.copy(load, tmp_path)
    return lambda script, **options: run_in_guest(PRELUDE + script, tmp_path, **options)


def samples_in(store):
    return [s for path in store.rglob("*.pb.gz") for s in decode_profile(path.read_bytes()).samples]


def burners(store):
    return {sample.labels["comm"] for sample in samples_in(store) if "steady_work" in sample.names}


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_online_cpu_is_sampled_but_no_isolated_one(guest, tmp_path, kernel):
    script = """
        online() { echo "$1" >/sys/devices/system/cpu/cpu1/online; }
        online 0
        start all
        burn first 0
        online 1; sleep 4; burn late 1
        online 0; sleep 4; online 1; sleep 4; burn back 1
        online 0; online 1; sleep 4; burn blinked 1
        burn isolated 2
        stop
        start chosen --cpus 2
        burn first 0; burn isolated 2
        stop
    """
    guest(script, kernel=kernel, cpus=3, kernel_flags="isolcpus=2")
    assert burners(tmp_path / "all") == {"first", "late", "back", "blinked"}
    assert burners(tmp_path / "chosen") == {"isolated"}


def test_it_runs_with_less_and_says_so_once(guest, tmp_path):
    guest("""
        echo 2 >/proc/sys/kernel/kptr_restrict
        umount /sys/kernel/tracing /sys/fs/bpf /sys/fs/cgroup
        mount -t tmpfs cgroups /sys/fs/cgroup
        mkdir /sys/fs/cgroup/systemd
        mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
        ulimit -l 0
        start bare
        mkdir -p /sys/fs/cgroup/systemd/system.slice/old.service
        (echo $BASHPID >/sys/fs/cgroup/systemd/system.slice/old.service/tasks; burn v1 0; sleep 3)
        timeout 3 dd if=/dev/zero of=/dev/null || true
        stop
        if "$PROFD" run --dir none --cgroup system.slice 2>none.log; then false; fi
    """)
    samples = [s for s in samples_in(tmp_path / "bare") if "steady_work" in s.names]
    assert {sample.labels["service_name"] for sample in samples} == {"old"}
    assert (tmp_path / "bare.log").read_text().count("kptr_restrict") == 1
    assert "cgroup v2 is not mounted" in (tmp_path / "none.log").read_text()


def test_a_stepping_clock_neither_stalls_nor_floods_the_store(guest, tmp_path):
    guest("""
        start stepped
        ./daemon_load &
        for step in '-3 hours' '+5 hours' '-1 day' '+3 days'; do
            sleep 3
            date -s "$step"
        done
        sleep 3
        stop
        cut -d. -f1 /proc/uptime >uptime
    """)
    files = sorted((tmp_path / "stepped").rglob("*.pb.gz"))
    profiles = [decode_profile(path.read_bytes()) for path in files]
    uptime = int((tmp_path / "uptime").read_text())
    assert 15 <= sum(profile.duration for profile in profiles) / 1e9 <= uptime
    assert len(profiles) <= uptime
    assert max(p.time for p in profiles) - min(p.time for p in profiles) > 2 * 86400e9


def footprint(daemon):
    """KiB of memory that no file backs, and descriptors, of the daemon and its workers."""
    pids = [daemon.pid, *children(daemon.pid)]
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in pids)
    memory = sum(map(int, re.findall(r"RssAnon:\s+(\d+)", statuses)))
    return memory, sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)


def test_thousands_of_one_off_binaries_level_off(start, host, load, tmp_path):
    # The caches grow with the host's sample rate. At this one, half of the binaries fill them.
    daemon = start(interval="2s", frequency=487, cpus=0)
    script = """for i in $(seq "$1" "$2"); do
        (cat "$0"; echo $i) >"$3/p$i"; chmod +x "$3/p$i"; "$3/p$i" 0.004; rm "$3/p$i"; done"""
    marks = []
    for first in range(0, 12000, 3000):
        host.run("taskset", "-c", 0, "sh", "-c", script, load, first, first + 2999, tmp_path)
        daemon.wait_for_intervals(2)
        marks.append(footprint(daemon))
    print(marks)
    assert marks[3][0] < 1.2 * marks[1][0] and max(mark[1] for mark in marks) < 1024
    names = {sample.labels["service_name"] for p in daemon.profiles() for sample in p.samples}
    # Beside the free names, only the script's own tools use enough time to earn theirs.
    assert "other" in names and len(names) <= 210


def test_a_process_with_50000_mappings_is_named_and_let_go(start, host, load):
    before_start = host.spawn(load, 6, 50000)
    time.sleep(2)
    daemon = start(interval="1s")
    before_start.wait()
    marks = []
    for _ in range(3):
        host.run(load, 2, 50000)
        daemon.wait_for_intervals(3)
        marks.append(footprint(daemon))
    print(marks, daemon.metrics()['cpu_seconds_total{process="daemon"}'])
    assert marks[2][0] < 1.5 * marks[0][0] and marks[2][1] < 100
    samples = daemon.samples("steady_work")
    assert len({sample.labels["pid"] for sample in samples}) == 4
    assert all("main" in sample.names for sample in samples)
