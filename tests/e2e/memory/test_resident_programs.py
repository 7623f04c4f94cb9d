"""`record --memory` on leaks in each language, and on Redis."""

import subprocess

import pytest

from support.leaks import KEEPERS, leak_command, record_leak
from support.memory import MIB, held_by_kernels_count, mebibytes
from support.pprof import read_profile
from support.profd import wait_until
from support.recording import recording

# The collectors of Java and V8 copy small objects, so their own threads touch the pages first.
SIZES = {"c": 1024, "python": 1024, "node": 1024, "go": 1024, "java": 4 * MIB - 64}


@pytest.mark.parametrize("language", KEEPERS)
def test_a_leak_is_named(language, tmp_path, monkeypatch):
    command = leak_command(language, tmp_path)
    if language == "node":
        # The leak is also the first to touch the young generation, which is 32 MiB by default.
        command[1:1] = ["--single-threaded-gc", "--max-semi-space-size=2"]
        monkeypatch.setenv("WARM_UP", "1")
    profile, held = record_leak(command, SIZES[language], 1, tmp_path)
    assert mebibytes(profile, KEEPERS[language]) == pytest.approx(200, rel=0.2)
    assert mebibytes(profile) == pytest.approx(held, rel=0.05)


def test_redis_is_filled(spawn, tmp_path):
    socket = tmp_path / "socket"
    flags = ["--port", 0, "--unixsocket", socket, "--save", ""]
    redis = spawn("redis-server", *flags, stdout=subprocess.DEVNULL, cwd=tmp_path)
    wait_until(socket.exists)
    before = held_by_kernels_count(redis.pid)
    with recording(tmp_path / "out.pb.gz", "--memory", "-p", redis.pid):
        fill = "for i = 1, 2000 do redis.call('setrange', i, 100000, 'x') end"
        subprocess.run(["redis-cli", "-s", socket, "eval", fill, "0"], check=True)
    profile, after = read_profile(tmp_path / "out.pb.gz"), held_by_kernels_count(redis.pid)
    assert after - before > 190
    assert mebibytes(profile, "setrangeCommand") == pytest.approx(after - before, rel=0.2)
    assert mebibytes(profile) == pytest.approx(after, rel=0.05)
