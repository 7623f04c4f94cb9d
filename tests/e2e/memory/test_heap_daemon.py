"""Heap profiles from the daemon."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from support.daemon import Daemon, Host
from support.heap import SAMPLER, record_heap
from support.memory import mebibytes, needs_room_in_the_ring, stored_profiles
from support.profd import wait_until

BLOCK = 32  # MiB, in steps.c
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
CAPABILITIES = "+bpf,+perfmon,+sys_ptrace,+dac_read_search,+checkpoint_restore,+syslog,+sys_admin"
AS_THE_SERVICE = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups", "--no-new-privs"]
AS_THE_SERVICE += [f"--inh-caps={CAPABILITIES}", f"--ambient-caps={CAPABILITIES}"]


@pytest.fixture
def own_probes(compiled):
    return compiled("heap/steps.c", "-DOWN_PROBES")


def start(host, *command):
    """Returns when it first waits."""
    process = host.spawn(*command, **PIPES)
    assert process.stdout.readline() == b"waiting\n"
    return process


def go_on(process):
    process.stdin.write(b"\n")
    assert process.stdout.readline() == b"waiting\n"


def attached(daemon):
    """Files other than the installed sampler."""
    return daemon.metrics()['heap_files{profile="cpu"}'] - 1


def held(daemon, comm=None):
    """Blocks under keep(), in an interval that began after the call."""
    count = len(daemon.files())
    daemon.wait_for(lambda: len(daemon.files()) >= count + 3)
    last = daemon.profiles()[count + 1]
    profiles = [p for p in stored_profiles(daemon, "heap") if abs(p.time - last.time) < 5e7]
    samples = [s for p in profiles for s in p.samples if comm in (None, s.labels["comm"])]
    return sum(sample.values[3] for sample in samples if "keep" in sample.names) / (BLOCK << 20)


@pytest.mark.sanitized
def test_a_service_that_preloads_the_sampler(compiled, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, memory="true")
        daemon.wait_for(daemon.files)
        assert not stored_profiles(daemon, "heap")
        steps = ["keep=5", "wait", "free=2", "wait"]
        process = start(host, "env", f"LD_PRELOAD={SAMPLER}", compiled("heap/steps.c"), *steps)
        assert held(daemon) == 5
        # Another profd comes and goes meanwhile.
        assert mebibytes(record_heap(tmp_path, compiled("heap/steps.c"), "keep=1")) >= BLOCK
        go_on(process)
        assert held(daemon) == 3
        process.stdin.close()
        process.wait()
        assert held(daemon) == 0
        daemon.stop()
        profiles = stored_profiles(daemon, "heap")
        assert sum(mebibytes(each, "keep", "alloc_space") for each in profiles) == 5 * BLOCK
        assert [bool(each.samples) for each in profiles[-2:]] == [True, False]


@pytest.mark.sanitized
@needs_room_in_the_ring
def test_two_containers_of_one_image_count_once(own_probes, tmp_path):
    for folder in ("image", "empty", "root"):
        (tmp_path / folder).mkdir()
    shutil.copy(own_probes, tmp_path / "image/steps")
    script = 'cd "$0"; mount -t overlay -o lowerdir=image:empty none root; exec root/steps "$@"'
    container = ["unshare", "--mount", "sh", "-ec", script, tmp_path]
    with Host() as host:
        steps = ["wait", "watched", "keep=2", "wait"]
        processes = [start(host, *container, *steps) for _ in range(2)]
        os.chown(tmp_path, 4242, 4242)
        daemon = Daemon(host, tmp_path, memory="true", prefix=AS_THE_SERVICE)
        for process in processes:
            go_on(process)
        assert held(daemon) == 4
        assert attached(daemon) == 1
        daemon.stop()
        profiles = stored_profiles(daemon, "heap")
        assert sum(mebibytes(each, "keep", "alloc_space") for each in profiles) == 4 * BLOCK


@pytest.mark.slow
def test_a_file_is_found_later_and_let_go_when_it_is_written_to(own_probes, compiled, tmp_path):
    program = shutil.copy(own_probes, tmp_path)
    with Host() as host:
        daemon = Daemon(host, tmp_path, memory="true")
        daemon.wait_for_intervals(3)
        # As a program does that puts itself in the background.
        process = start(host, program, "leave", "watched", "keep=3", "wait")
        assert held(daemon) == 3
        process.stdin.close()
        process.stdout.read()
        assert attached(daemon) == 1
        other = compiled("heap/steps.c", "-DOWN_PROBES", "-O0")
        wait_until(lambda: subprocess.run(["cp", other, program]).returncode == 0)
        daemon.wait_for(lambda: attached(daemon) == 0)
        start(host, program, "watched", "keep=2", "wait")
        assert held(daemon) == 2


@pytest.mark.slow
def test_a_file_that_nothing_maps_is_let_go(own_probes, tmp_path):
    used, unused = (shutil.copy(own_probes, tmp_path / name) for name in ("used", "unused"))
    with Host() as host:
        daemon = Daemon(host, tmp_path, memory="true", interval="2s")
        start(host, used, "watched", "keep=1", "wait")
        host.run(unused, "watched")
        daemon.wait_for(lambda: attached(daemon) == 2)
        wait_until(lambda: time.sleep(1) or attached(daemon) == 1, timeout=120)
        assert held(daemon) == 1


@pytest.mark.slow
def test_one_user_has_few_files(own_probes, tmp_path):
    with Host() as host:
        for number in range(10):
            program = shutil.copy(own_probes, tmp_path / f"copy{number}")
            os.chown(program, 4711, 4711)
            start(host, program, "wait")
        daemon = Daemon(host, tmp_path, memory="true")
        daemon.wait_for_log("copy9 are not used: user 4711 has too many such files")
        start(host, own_probes, "watched", "keep=1", "wait")
        assert held(daemon) == 1
        assert attached(daemon) == 8 + 1


@pytest.mark.slow
def test_a_file_that_a_user_serves_gets_no_probes(own_probes, compiled, tmp_path):
    (tmp_path / "mount").mkdir()
    server = compiled("record/one_file_fs.c", "-lfuse3", "-D_FILE_OFFSET_BITS=64")
    with Host() as host:
        host.spawn(server, own_probes, tmp_path / "mount")
        wait_until(host.path(tmp_path / "mount/program").exists)
        start(host, tmp_path / "mount/program", "wait")
        # Processes are looked at from the oldest on.
        process = start(host, own_probes, "wait", "watched", "keep=1", "wait")
        daemon = Daemon(host, tmp_path, memory="true")
        go_on(process)
        assert held(daemon) == 1
        assert attached(daemon) == 1


@pytest.mark.slow
def test_a_flood_of_probes_leaves_other_processes_their_profiles(own_probes, tmp_path):
    noisy = shutil.copy(own_probes, tmp_path / "noisy")
    with Host() as host:
        quiet = start(host, own_probes, "wait", "watched", *["keep=1", "wait"] * 10)
        floods = [
            start(host, noisy, "wait", "watched", "wait", f"flood_both={10**10}") for _ in "ab"
        ]
        daemon = Daemon(host, tmp_path, memory="true")
        for flood in floods:
            go_on(flood)
            flood.stdin.write(b"\n")
        for _ in range(10):
            daemon.wait_for_intervals(3)
            go_on(quiet)
        assert held(daemon, own_probes.name) == 10
        metrics = daemon.metrics()
        lost = {name: n for name, n in metrics.items() if name.startswith("lost_samples") and n}
        assert lost
        assert all('"heap"' in name for name in lost), lost
        assert daemon.samples("flood")
        daemon.stop()
        assert all(min(s.values) >= 0 for p in stored_profiles(daemon, "heap") for s in p.samples)


@pytest.mark.slow
def test_a_free_that_finds_the_ring_full_leaves_no_leak(own_probes, tmp_path):
    with Host() as host:
        steps = ["wait", "watched", "keep=5", "wait"]
        process = start(host, own_probes, *steps, "free=5", "wait")
        daemon = Daemon(host, tmp_path, memory="true")
        go_on(process)
        assert held(daemon) == 5
        os.kill(daemon.pid, signal.SIGSTOP)
        # Enough to fill the ring, although each may add little to one that is crowded.
        host.run("sh", "-c", f"for i in $(seq 400); do {own_probes} keep=1 flood_frees=2000; done")
        go_on(process)
        os.kill(daemon.pid, signal.SIGCONT)
        assert held(daemon) == 0
        assert daemon.metrics()['lost_samples_total{profile="heap",reason="ring_full"}']
