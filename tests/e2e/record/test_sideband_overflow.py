"""One process fills a CPU's ring of mapping records while profd is stopped. What of the others?"""

import platform
import re
import signal
import subprocess
import time

import pytest

from support.pprof import read_profile
from support.procfs import open_files
from support.profd import wait_until
from support.recording import cpu_ticks, recording, samples_in

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
ON_ONE_CPU = ["taskset", "-c", "0"]
KERNEL = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def overflow(profd, lives):
    """Until profd is continued, all records of that CPU are lost."""
    profd.send_signal(signal.SIGSTOP)
    subprocess.run([*ON_ONE_CPU, lives, "flood"], check=True)


def let_run(process, ticks):
    start = cpu_ticks(process.pid)
    wait_until(lambda: cpu_ticks(process.pid) >= start + ticks)


def await_reading(profd):
    """profd opens a file only after it has read the mappings. It copies a libc that is new."""
    wait_until(
        lambda: any("/libc.so" in path or "profd-copy" in path for path in open_files(profd.pid))
    )


@pytest.mark.sanitized
@pytest.mark.parametrize("fate", ["lives", "ends"])
def test_a_process_that_mapped_nothing_keeps_whole_stacks(lives, spawn, tmp_path, fate):
    if fate == "ends" and KERNEL < (6, 4):
        pytest.skip("this kernel cannot tell that a process's mappings are unchanged")
    bystander = spawn("sh", "-c", "while :; do :; done")
    with recording(tmp_path / "out.pb.gz", "-p", bystander.pid, "-F", 499) as profd:
        let_run(bystander, 10)
        await_reading(profd)
        overflow(profd, lives)
        let_run(bystander, 20)
        if fate == "ends":
            bystander.kill()
            bystander.wait()
        profd.send_signal(signal.SIGCONT)
    profile = read_profile(tmp_path / "out.pb.gz")
    assert profile.total() > 100
    assert profile.counter("truncated samples") == 0


@pytest.mark.sanitized
def test_code_that_was_replaced_unseen_never_has_the_wrong_name(lives, named, spawn, tmp_path):
    first, other = (named(name, "-shared", "-fPIC") for name in ("first", "other"))
    host = spawn(*ON_ONE_CPU, lives, "on_request", **PIPES)

    def run(plugin):
        host.stdin.write(f"{plugin}\n".encode())
        return host.stdout.readline()

    with recording(tmp_path / "out.pb.gz", "-p", host.pid, "-F", 499) as profd:
        addresses = {run(first)}
        await_reading(profd)
        overflow(profd, lives)
        addresses |= {run(other), run(first), run(other)}
        profd.send_signal(signal.SIGCONT)
        # A record that comes before profd has read /proc would hide what it finds there.
        time.sleep(0.3)
        addresses |= {run(other), run(other)}
    assert len(addresses) == 1
    profile = read_profile(tmp_path / "out.pb.gz")
    for function in "first", "other":
        assert {s.labels["thread_name"] for s in samples_in(profile, function)} == {function}
    assert profile.counter("truncated samples") > 100
    assert "fell behind the kernel's records of new mappings" in profd.messages
