"""Interpreters wherever and however they run."""

import shutil
import subprocess

import pytest
from python_stacks import KNOWN, LINES, bare_names, has_whole_python_stack, python_frames

from support.daemon import Daemon, Host
from support.debian import DEBIAN
from support.pprof import read_profile
from support.profd import OWN_PID_NAMESPACE, profd
from support.pythons import python_program
from support.recording import record

CHAIN = ["<module>", "chain", "repeat", "__init__", "parse", "spin"]


def check_chain(profile):
    spinning = [sample for sample in profile.samples if "spin" in sample.names]
    assert sum(sample.values[0] for sample in spinning) >= 200
    for sample in spinning:
        assert bare_names(sample) == CHAIN and has_whole_python_stack(sample)


@pytest.mark.sanitized
def test_the_shared_library_is_found_in_any_program(compiled, tmp_path):
    program = compiled("runtimes/embedded_python.c", f"-lpython{DEBIAN.python}")
    check_chain(record(tmp_path, program, KNOWN, 0.3, "chain"))


def test_an_interpreter_that_only_a_container_has(tmp_path):
    (tmp_path / "app").mkdir()
    python = python_program("debian")
    script = f"mount -t tmpfs app app; cp {python} app/server; app/server {KNOWN} 0.3 chain; :"
    check_chain(record(tmp_path, *OWN_PID_NAMESPACE, "sh", "-c", script, cwd=tmp_path))


@pytest.mark.parametrize("version", ["3.12", "3.14"])
def test_perf_trampolines_neither_cut_nor_double_a_stack(version, tmp_path):
    # The script is copied, since the checkout may lie under /tmp.
    script = f"exec 3<{KNOWN}; mount -t tmpfs tmp /tmp; cat <&3 >/tmp/known.py; "
    script += f"exec {python_program(version)} -X perf /tmp/known.py 0.3 chain"
    profile = record(tmp_path, "unshare", "--mount", "sh", "-c", script)

    def is_right(sample):
        is_doubled = any(name.startswith("py::") for name in sample.names)
        return bare_names(sample) == CHAIN and not sample.truncated and not is_doubled

    assert profile.total(where=is_right) >= 200


@pytest.mark.own_daemon
def test_an_interpreter_is_recognized_long_before_the_next_drain(tmp_path):
    """Its first samples are in the dynamic loader, which has many libraries to bind."""
    slow_start = "LD_BIND_NOW=1", f"LD_PRELOAD=libLLVM-{DEBIAN.llvm}.so"
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=49)
        host.run("env", *slow_start, python_program("debian"), KNOWN, 0.8, "chain")
        daemon.stop()
        assert sum(sample.values[0] for sample in daemon.samples("spin")) >= 15


def test_a_program_that_is_only_called_python_is_left_alone(tmp_path):
    program = shutil.copy("/usr/bin/xz", tmp_path / "python3.11")
    path = tmp_path / "out.pb.gz"
    result = profd("record", "-o", path, "--", "sh", "-c", f"{program} -c /bin/bash >/dev/null")
    assert "Python" not in result.stderr
    assert read_profile(path).share(lambda sample: not sample.truncated) > 0.9


def test_an_unknown_version_keeps_its_native_frames_and_is_said_once(tmp_path):
    path, once = tmp_path / "out.pb.gz", f"{python_program('3.8')} {KNOWN} 0.2 chain"
    result = profd("record", "-F", 999, "-o", path, "--", "sh", "-c", f"{once}; {once}")
    assert result.stderr.count("so its stacks have only native frames") == 1
    profile = read_profile(path)
    assert profile.share(lambda s: "_PyEval_EvalFrameDefault" in s.names and not s.truncated) > 0.8
    assert not any(map(python_frames, profile.samples))


def test_waits_have_python_frames(tmp_path):
    profile = record(tmp_path, python_program("debian"), KNOWN, 0.5, "naps", flags=["--off-cpu"])
    napping = [sample for sample in profile.samples if "nap" in sample.names]
    assert sum(sample.values[0] for sample in napping) >= 40
    assert {python_frames(sample)[-1].line for sample in napping} == {LINES["nap"]}


def test_check_lists_the_runtimes():
    text = profd("check").stdout
    assert all(name in text for name in ("CPython 3.9 to 3.14", "HotSpot 8, 11", "perf-PID.map"))


def test_a_thread_that_was_asleep_already_has_python_frames(spawn, tmp_path):
    script = "import time\ndef doze(): print(flush=True); time.sleep(600)\ndoze()"
    process = spawn(python_program("debian"), "-c", script, stdout=subprocess.PIPE)
    process.stdout.readline()
    profile = record(tmp_path, flags=["--off-cpu", "-p", process.pid, "-d", "1s"])
    assert profile.share(lambda s: bare_names(s) == ["<module>", "doze"], "off_cpu") > 0.5
