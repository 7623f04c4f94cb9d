import http.server
import os
import random
import signal
import socket
import threading
import time

import pytest

from support.pprof import decode_profile
from support.profd import profd


class Backend(http.server.ThreadingHTTPServer):
    """Takes the http protocol while `is_up`, and notes each profile's start time."""

    def __init__(self):
        backend = self
        self.is_up, self.received = False, set()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                length = int(self.headers["Content-Length"])
                body, is_up = self.rfile.read(length), backend.is_up
                if is_up and len(body) == length:
                    backend.received.add(decode_profile(body).time)
                self.send_response(200 if is_up else 503)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, *_):
        """A daemon that is killed resets its connection."""


@pytest.mark.parametrize("kills", [6, pytest.param(120, marks=pytest.mark.slow)])
def test_kills_and_an_outage_leave_no_profile_torn_or_undelivered(start, host, load, kills):
    chance, finished = random.Random(kills), set()
    host.spawn(load)
    with Backend() as backend:
        url = f"http://127.0.0.1:{backend.server_port}/"
        settings = {"upload": url, "protocol": "http", "interval": "100ms"}
        for kill in range(kills):
            backend.is_up = not kills / 3 <= kill < kills * 5 / 6
            daemon = start(wait=kill % 5 != 4, **settings)
            time.sleep(chance.uniform(0.05, 0.45))
            daemon.kill()
            finished |= {profile.time for profile in daemon.profiles()}

        backend.is_up = True
        daemon = start(**settings | {"interval": "1s"})
        daemon.wait_for(lambda: finished <= backend.received)
        daemon.stop()
        backend.shutdown()
    assert finished and finished <= {profile.time for profile in daemon.profiles()}
    store = daemon.settings["dir"]
    assert {path.name for path in store.rglob("*") if path.suffix != ".gz"} == {
        "v1",
        "waiting",
        "lock",
    }


def test_sigterm_is_prompt_while_an_upload_hangs(start, host, load):
    host.spawn(load)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        daemon = start(upload=f"http://127.0.0.1:{silent.getsockname()[1]}")
        silent.settimeout(60)
        with silent.accept()[0]:
            daemon.wait_for_intervals(2)
            assert daemon.metrics()["backlog_files"] >= 2
            began = time.monotonic()
            daemon.stop()
            # 5 s, and slack for a loaded machine. The upload's own timeout is far longer.
            assert time.monotonic() - began < 8
    undelivered = [path for path in daemon.files() if decode_profile(path.read_bytes()).samples]
    assert {path.parent.name for path in undelivered} == {"waiting"}


@pytest.mark.sanitized
def test_a_full_or_read_only_disk_is_said_once_and_outlived(start, host, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    host.run("mount", "-t", "tmpfs", "-o", "size=1M,nr_inodes=1000", "tmpfs", disk)
    daemon = start(dir=disk, interval="100ms")

    def outlive(cause):
        goal = daemon.metrics()["store_write_failures_total"] + 3
        daemon.wait_for(lambda: daemon.metrics()["store_write_failures_total"] >= goal)
        assert daemon.get("/healthz").status == 503
        assert daemon.get("/healthz/sampling").status == 200
        assert daemon.log.count(cause) == 1

    host.run("sh", "-c", f"cat /dev/zero >{disk}/filler 2>/dev/null || true")
    outlive("No space left on device")
    host.run("rm", disk / "filler")
    daemon.wait_for_intervals(2)
    assert daemon.get("/healthz").status == 200

    host.run("mount", "--bind", "-o", "ro", disk, disk)
    outlive("Read-only file system")
    refusal = profd("run", "--config", daemon.config, status=1, prefix=host.prefix).stderr
    assert "Read-only file system" in refusal and "ReadWritePaths" in refusal
    host.run("umount", "--lazy", disk)
    daemon.wait_for_intervals(2)
    daemon.stop()
    assert len(daemon.profiles()) == len(list(host.path(disk / "v1").iterdir())) - 2


def test_the_daemon_prunes_and_merges_what_it_finds(start, host, load):
    daemon = start(interval="100ms")
    host.run(load, 0.2)
    daemon.wait_for_intervals(3)
    daemon.stop()
    expired, *aged = daemon.files()
    total = sum(profile.total() for profile in daemon.profiles()[1:])
    for path in (expired, *aged):
        days = 8 if path == expired else 2
        kind, _, rest = path.name.split("_", 2)
        when = time.strftime("%Y%m%dT120000.000Z", time.gmtime(time.time() - days * 86400 - 43200))
        path.rename(path.with_name(f"{kind}_{when}_{rest}"))

    # Only the time that was recorded since makes a profile old.
    since = time.strftime("%Y%m%dT%H%M%S.000Z", time.gmtime(time.time() - 8 * 86400))
    later = expired.with_name(f"cpu_{since}_{8 * 86400_000}ms_999-999_1h.pb.gz")
    later.write_bytes(daemon.files()[0].read_bytes())

    daemon = start(interval="1h")
    daemon.wait_for(lambda: [path.name[-8:] for path in daemon.files()] == ["1h.pb.gz"] * 2)
    merged, _ = daemon.profiles()
    assert merged.total() == total
    assert all("pid" not in s.labels and "service_name" in s.labels for s in merged.samples)


def test_a_daemon_that_was_paused_writes_one_long_profile(start):
    daemon = start(interval="100ms")
    daemon.wait_for_intervals(1)
    os.kill(daemon.pid, signal.SIGSTOP)
    time.sleep(1)
    # nsenter stops when its child does, and passes the continuation on.
    daemon.process.send_signal(signal.SIGCONT)
    os.kill(daemon.pid, signal.SIGCONT)
    daemon.wait_for_intervals(2)
    durations = [profile.duration for profile in daemon.profiles()]
    assert max(durations) > 0.9e9 and sum(duration < 0.02e9 for duration in durations) < 5
