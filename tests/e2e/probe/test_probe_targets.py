"""Probes in processes that are already running, and what is left of them afterwards."""

import shutil
import subprocess

import pytest

from support.pprof import decode_profile
from support.profd import PROFD, profd
from support.recording import recording

BREAKPOINT = 0xCC


@pytest.fixture
def binary(compiled, tmp_path):
    return shutil.copy(compiled("timed_calls.cc", "-g"), tmp_path)


@pytest.fixture
def start(spawn, binary):
    return lambda: spawn(binary, "lines", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


def call(process):
    """Has the process call hot(), and gives the first byte of that function's code."""
    process.stdin.write(b"\n")
    return int(process.stdout.readline())


@pytest.mark.sanitized
def test_only_the_targets_calls_during_the_recording_count(binary, start, tmp_path):
    target, bystander = start(), start()
    original = call(target)
    with recording(tmp_path / "out.pb.gz", "--probe", f"{binary}:hot", "-p", target.pid):
        for process in [target, bystander] * 7:
            call(process)
    assert decode_profile((tmp_path / "out.pb.gz").read_bytes()).total() == 7
    assert call(target) == call(bystander) == original


def test_probes_are_gone_when_profd_is_killed(binary, start, spawn, tmp_path):
    target = start()
    original = call(target)
    flags = ["--probe", f"{binary}:hot", "-p", target.pid, "-o", tmp_path / "out.pb.gz"]
    recorder = spawn(PROFD, "record", *flags, stderr=subprocess.PIPE)
    while b"recording" not in (line := recorder.stderr.readline()):
        assert line, "profd did not start"
    assert call(target) == BREAKPOINT != original
    recorder.kill()
    recorder.wait()
    assert call(target) == original
    target.stdin.close()
    assert target.wait() == 0


def test_the_command_does_not_run_if_it_cannot_be_probed(binary, tmp_path):
    command = ["-o", tmp_path / "out.pb.gz", "--", "touch", tmp_path / "ran"]
    assert "hot?" in profd("record", "--probe", f"{binary}:hott", *command, status=1).stderr
    errors = profd("record", "--probe", "kernel:no_such_function", *command, status=1).stderr
    assert any(cause in errors for cause in ["CONFIG_KPROBE_EVENTS", "-dbg", "no function"])
    assert not (tmp_path / "ran").exists()
