import contextlib
import os
import re
import select
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from support.daemon import BEARER, TOKEN, basic_auth
from support.pprof import decode_profile, read_profile
from support.profd import ROOT

PROFILE = "/debug/pprof/profile"


def begin_capture(daemon):
    client = socket.create_connection(("127.0.0.1", daemon.port))
    head = f"GET {PROFILE}?seconds=600 HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    client.sendall(head.encode())
    return client


@pytest.mark.sanitized
def test_profiles_need_the_token_and_the_rest_does_not(start):
    daemon = start()
    assert daemon.get("/healthz").body == b"ok\n"
    assert daemon.get("/metrics", method="HEAD").status == 200
    assert daemon.get("/metrics", method="POST").status == 405
    assert daemon.get("/nothing").status == 404
    bad_length = f"{PROFILE}?seconds=0"
    for wrong in ("", TOKEN[:-1], TOKEN + "x", "x" * 5000):
        assert daemon.get(bad_length, {"Authorization": f"Bearer {wrong}"}).status == 401
        assert daemon.get(bad_length, basic_auth(wrong)).status == 401
    assert "Basic" in daemon.get(bad_length).getheader("WWW-Authenticate")
    assert daemon.get(bad_length, BEARER).status == 400
    assert daemon.get(bad_length, basic_auth(TOKEN)).status == 400

    daemon.settings["listen_token_file"].write_text("another\r\n")
    assert daemon.reload()
    assert daemon.get(bad_length, BEARER).status == 401
    assert daemon.get(bad_length, basic_auth("another")).status == 400
    assert daemon.reload(listen_token_file="")
    response = daemon.get(bad_length, basic_auth(""))
    assert response.status == 403 and b"listen-token-file" in response.body
    daemon.stop()


@pytest.mark.sanitized
def test_a_capture_has_its_own_length_and_takes_nothing_from_the_store(start, host, load):
    daemon = start(interval="1h")
    host.spawn(load)
    url = f"http://me:{quote(TOKEN)}@127.0.0.1:{daemon.port}{PROFILE}?seconds=1"
    with ThreadPoolExecutor() as pool:
        through_pprof = pool.submit(read_profile, url)
        direct = decode_profile(daemon.get(f"{PROFILE}?seconds=1", BEARER).body)
    daemon.stop()
    (stored,) = daemon.profiles()
    for capture in (direct, through_pprof.result()):
        assert 0.9e9 < capture.duration < stored.duration
        assert 0 < capture.total(where=lambda s: "steady_work" in s.names) <= stored.total()


def test_go_tool_pprof_takes_a_profile_with_nameless_frames(start, host, load, tmp_path):
    daemon = start(symbols="none")
    host.spawn(load)
    url = f"http://me:{quote(TOKEN)}@127.0.0.1:{daemon.port}{PROFILE}?seconds=1"
    command = ["go", "tool", "pprof", "-symbolize=remote", "-top", url]
    assert load.name in subprocess.check_output(
        command, env={**os.environ, "PPROF_TMPDIR": tmp_path}, text=True
    )
    assert daemon.get("/debug/pprof/symbol", method="POST").status == 401
    assert daemon.get("/debug/pprof/symbol", BEARER, "POST", b"0x1234+" * 10**6).status == 200


def test_slow_and_many_clients_delay_neither_sampling_nor_the_end(start):
    daemon = start()
    with contextlib.ExitStack() as clients:
        captures = [clients.enter_context(begin_capture(daemon)) for _ in range(5)]
        (refused,), _, _ = select.select(captures, [], [], 60)
        assert b" 429 " in refused.recv(100)
        captures.remove(refused)
        for capture in captures[1:]:
            capture.close()
        daemon.wait_for(lambda: daemon.get(f"{PROFILE}?seconds=1", BEARER).status == 200)

        for _ in range(200):
            with contextlib.suppress(ConnectionError):
                client = socket.create_connection(("127.0.0.1", daemon.port))
                clients.enter_context(client).sendall(b"GET /met")
        count = len(daemon.files())
        daemon.wait_for(lambda: len(daemon.files()) >= count + 3)
        assert len(os.listdir(f"/proc/{daemon.pid}/task")) < 80
        daemon.stop()


def test_metrics_are_well_formed_and_count_what_happens(start, host, load):
    daemon = start()
    host.run(load, 0.2)
    daemon.wait_for_intervals(2)
    metrics = daemon.metrics()
    for name in ("samples_total", "bpf_seconds_total", "cached_files", "sampled_cpus"):
        assert metrics[f'{name}{{profile="cpu"}}'] > 0
    for name in ("cpu_seconds_total", "resident_memory_bytes"):
        assert metrics[f'{name}{{process="daemon"}}'] > 0 < metrics[f'{name}{{process="workers"}}']
    assert metrics['lost_samples_total{profile="cpu",reason="ring_full"}'] == 0
    assert metrics["store_bytes"] > metrics["store_files"] >= 2
    assert metrics["backlog_files"] == 0

    page = daemon.get("/metrics").body.decode()
    manual = (ROOT / "docs/endpoint.md").read_text()
    assert [name for name in re.findall(r"# TYPE (\w+)", page) if f"`{name}`" not in manual] == []


def stage_seconds(metrics):
    prefix = 'stage_seconds_total{stage="'
    return {key[len(prefix) : -2]: value for key, value in metrics.items() if prefix in key}


def test_the_stages_account_for_the_cost_and_outlast_a_reload(start, host, load):
    daemon = start()
    host.run(load, 0.3)
    daemon.wait_for_intervals(2)
    metrics = daemon.metrics()
    stages = stage_seconds(metrics)
    for stage in ("bpf", "drain", "read", "rules", "assemble", "names", "store"):
        assert stages[stage] > 0, stage
    assert metrics['rule_misses_total{profile="cpu"}'] > 0
    in_workers = stages["rules"] + stages["names"]
    assert in_workers <= metrics['cpu_seconds_total{process="workers"}']
    in_daemon = sum(stages.values()) - in_workers - stages["bpf"]
    assert in_daemon <= metrics['cpu_seconds_total{process="daemon"}']

    assert daemon.reload(frequency=99)
    later = stage_seconds(daemon.metrics())
    assert [stage for stage in stages if later[stage] < stages[stage]] == []
    daemon.stop()
