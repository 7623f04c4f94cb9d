"""Debug files from a debuginfod server on loopback."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from support.daemon import Daemon, Host
from support.names import Binary, record_program, split_debug, symbolize


@pytest.fixture
def server(compiled, tmp_path):
    """Serves the debug file of a stripped program, whatever is asked, once `ready` is set."""
    whole = Binary(compiled("inlined.c", "-g"))
    stripped, debug = split_debug(whole.path, tmp_path, link=False)
    state = SimpleNamespace(whole=whole, stripped=stripped, body=debug.read_bytes(), paths=[])
    state.ready = threading.Event()
    state.ready.set()
    debug.unlink()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.paths.append(self.path)
            state.ready.wait()
            is_known = whole.build_id in self.path
            self.send_response(200 if is_known else 404)
            self.send_header("Content-Length", str(len(state.body) * is_known))
            self.end_headers()
            self.wfile.write(state.body * is_known)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.02]).start()
        state.url = f"http://127.0.0.1:{http.server_port}"
        state.env = {
            **os.environ,
            "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
            "no_proxy": "*",
        }
        yield state
        state.ready.set()
        http.shutdown()


def depth(server, *flags, path=None, **environment):
    profile = server.stripped.profile(server.whole.addresses_of("physical"), path=path)
    chains, messages = symbolize(profile, *flags, env={**server.env, **environment})
    return max(map(len, chains)), messages


def test_nothing_is_asked_unless_configured(server):
    assert depth(server, DEBUGINFOD_URLS=server.url)[0] == 0
    assert not server.paths


@pytest.mark.sanitized
@pytest.mark.parametrize("path", [None, "/nowhere/program"], ids=["with binary", "without"])
def test_symbolize_downloads_once(server, path):
    for _ in range(2):
        assert depth(server, "--debuginfod", server.url, path=path)[0] == 3
    assert server.paths == [f"/buildid/{server.whole.build_id}/debuginfo"]


def test_download_is_verified(server, compiled):
    server.body = compiled("inlined.c", "-g", "-O0").read_bytes()
    found, messages = depth(server, "--debuginfod", server.url)
    assert found == 0
    assert messages.count("does not match") == 1


def test_record_waits_for_the_download(server, tmp_path):
    flags = ["--debuginfod", server.url]
    profile, _ = record_program(tmp_path, server.stripped.path, 200, flags=flags, env=server.env)
    assert profile.share(lambda sample: "middle" in sample.names) > 0.8


def test_daemon_goes_on_meanwhile_and_names_improve(server, tmp_path):
    def latest_names():
        frames = (f for p in daemon.profiles()[-3:] for s in p.samples for f in s.frames)
        return {f.name for f in frames if f.mapping and f.mapping.file.endswith("/inlined")}

    server.ready.clear()
    with Host() as host:
        daemon = Daemon(host, tmp_path, env=server.env, debuginfod=server.url)
        host.spawn(server.stripped.path, 60000)
        daemon.wait_for(lambda: any(server.whole.build_id in path for path in server.paths))
        daemon.wait_for(lambda: "" in latest_names())
        server.ready.set()
        daemon.wait_for(lambda: "physical" in latest_names())
        daemon.stop()
