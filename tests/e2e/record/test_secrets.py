"""A secret in a flag reaches its server, and is gone from the command lines that ps shows."""

import base64
import os
import signal
import subprocess

import pytest

from support.daemon import Host
from support.procfs import children, family, read
from support.profd import PROFD, profd, wait_until
from support.receiver import Receiver

SECRET = "hunter2"


@pytest.fixture
def receiver():
    with Receiver().start() as server:
        yield server


@pytest.fixture(params=["apart", "joined"])
def flags(request, receiver):
    url = receiver.url.replace("://", f"://me:{SECRET}@") + f"/in?key={SECRET}"
    pairs = [("--upload", url), ("--header", f"X-Key:{SECRET}"), ("--header", f"X-B: a={SECRET}")]
    if request.param == "joined":
        pairs = [["=".join(pair)] for pair in pairs]
    return ["--protocol", "http", *(word for pair in pairs for word in pair)]


def check_hidden(pid):
    lines = [read(f"/proc/{member}/cmdline") for member in family(pid)]
    assert "X-Key: ***" in lines[0] and "://***@127.0.0.1" in lines[0]
    assert not any(SECRET in line for line in lines), lines


def check_sent(request):
    assert request.headers["X-Key"] == SECRET and request.path.startswith(f"/in?key={SECRET}")
    assert base64.b64decode(request.headers["Authorization"].split()[1]).decode() == f"me:{SECRET}"


@pytest.mark.sanitized
def test_record_hides_them_and_leaves_the_commands_words_alone(flags, receiver, spawn, tmp_path):
    debuginfod = receiver.url.replace("://", f"://me:{SECRET}@")
    command = ["sh", "-c", 'echo "$@"; read -r _', "sh", "--header", "A: b"]
    flags = [*flags, "--debuginfod", debuginfod, "--symbols", "none", "--", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = spawn(PROFD, "record", *flags, cwd=tmp_path, **pipes)
    assert process.stdout.readline() == b"--header A: b\n"
    check_hidden(process.pid)
    process.communicate(b"\n")
    check_sent(receiver.accepted[-1])


def test_upload_hides_them(flags, receiver, spawn, tmp_path):
    profile = profd("record", "-o", "-", "--", "true", text=False).stdout
    os.mkfifo(tmp_path / "profile")
    process = spawn(PROFD, "upload", tmp_path / "profile", *flags)
    with open(tmp_path / "profile", "wb") as pipe:
        check_hidden(process.pid)
        pipe.write(profile)
    assert process.wait(60) == 0
    check_sent(receiver.accepted[-1])


def test_the_daemon_hides_them_and_still_has_them_after_a_reload(flags, receiver, named, tmp_path):
    config, log = tmp_path / "profd.conf", tmp_path / "log"
    config.write_text(f"dir = {tmp_path}/store\ninterval = 200ms\nmin-free = 0\n")
    with Host() as host, log.open("w") as errors:
        host.spawn(named("first"), 60000)
        process = host.spawn(PROFD, "run", "--config", config, *flags, stderr=errors)
        wait_until(lambda: receiver.accepted)
        (pid,) = children(process.pid)
        check_hidden(pid)
        os.kill(pid, signal.SIGHUP)
        wait_until(lambda: "reloaded:" in log.read_text())
        before = len(receiver.accepted)
        wait_until(lambda: len(receiver.accepted) > before + 1)
    check_sent(receiver.accepted[-1])
