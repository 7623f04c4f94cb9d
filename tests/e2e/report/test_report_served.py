"""The daemon's page and the routes behind it."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from report_tables import HOSTILE_NAMES
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from support.daemon import BEARER, TOKEN, Daemon, Host
from support.made_up import store_profile, stored_path
from support.pprof import decode_profile
from support.procfs import children, read
from support.profd import wait_until

ODD_SERVICE = HOSTILE_NAMES[1]
ROUTES = "/", "/api/timeline", "/api/graph", "/api/pprof"


@pytest.fixture
def serve(tmp_path):
    """Starts a daemon on tmp_path/store. By default it adds nothing during a test."""
    with Host() as host:
        yield lambda **settings: Daemon(host, tmp_path, **{"interval": "5m", **settings})


@pytest.fixture
def start(tmp_path):
    """Stores twenty minutes, in whose second half a backup runs, and gives their start."""
    first = int(time.time()) // 60 * 60 - 1500
    for minute in range(20):
        samples = [
            (["main", "serve"], 3000, {"service_name": "web", "pid": 1}),
            (["main", "idle"], 600, {"service_name": ODD_SERVICE, "pid": 2}),
        ]
        if minute >= 10:
            samples.append((["backup", "compress"], 6000, {"service_name": "backup", "pid": 3}))
        store_profile(tmp_path / "store", first + 60 * minute, samples, seconds=60)
    return first


def test_ranges_are_dragged_compared_and_downloaded(start, serve, browser):
    daemon = serve()
    browser.open(f"http://me:{quote(TOKEN)}@127.0.0.1:{daemon.port}/")
    assert browser.find("#services").text.split("\n") == ["web", "backup", ODD_SERVICE]
    assert browser.row(1)["service_name=backup"] == 0.45

    browser.drag(start + 750, start + 870)
    assert browser.find("#summary").text.startswith("cpu 288s in 180s (1.60 CPUs)")
    download = urlsplit(browser.find("#download").get_attribute("href"))
    profile = decode_profile(daemon.get(f"{download.path}?{download.query}", BEARER).body)
    assert (profile.total(), profile.time) == (3 * 9600, (start + 720) * 10**9)

    # The base is twice as long, and is compared per second.
    browser.drag(start + 30, start + 330, holding=Keys.SHIFT)
    browser.open(browser.driver.current_url)
    assert browser.table()[0][:2] == ["compress", "+180s +166.7%"]
    assert ["serve", "0 0.0%", "0 0.0%"] in browser.table()

    browser.find("#compare").click()
    browser.settle()
    browser.find("#services button:nth-child(3)").click()
    browser.settle()
    Select(browser.find("#by")).select_by_value("pid")
    browser.settle()
    assert browser.row(1) == {"pid=2": 1}
    assert browser.run("return window.injected") is None


@pytest.mark.sanitized
def test_the_routes(start, serve, tmp_path):
    damaged = stored_path(tmp_path / "store", start + 60, seconds=60)
    damaged.write_bytes(b"torn")
    daemon = serve()
    assert [daemon.get(route).status for route in ROUTES] == [401] * 4
    assert [daemon.get(route, BEARER).status for route in ROUTES] == [200] * 4
    assert damaged.name in daemon.log

    timeline = json.loads(daemon.get("/api/timeline?last=120000", BEARER).body)
    assert timeline["services"] == ["backup", "web", ODD_SERVICE]
    assert [bar["values"] for bar in timeline["bars"]] == [[1, 0.5, 0.1]] * 2
    for query in "since=x", "kind=probe", "since=5&until=4", "until=" + "9" * 19:
        assert daemon.get(f"/api/graph?{query}", BEARER).status == 400
    assert daemon.get("/api/graph?until=1000", BEARER).status == 404
    odd = daemon.get("/api/graph?by=%ff%22&service=--help", BEARER)
    assert json.loads(odd.body)["cells"] == []
    daemon.stop()


def test_a_file_from_the_future_does_not_move_the_timeline(start, serve, tmp_path):
    store_profile(tmp_path / "store", start + 8 * 86400, [(["ahead"], 1)])
    timeline = json.loads(serve().get("/api/timeline?last=120000", BEARER).body)
    assert (timeline["until"], len(timeline["bars"])) == ((start + 1200) * 1000, 2)


def peak_mib(pid):
    (line,) = (x for x in Path(f"/proc/{pid}/status").read_text().split("\n") if "VmHWM" in x)
    return int(line.split()[1]) / 1024


def test_large_queries_are_bounded_and_sampling_goes_on(serve, tmp_path, compiled):
    rng, start = random.Random(1), int(time.time()) - 1500
    names = [f"function_{i}" for i in range(100)]
    for index in range(30):
        samples = [(rng.choices(names, k=100), 1) for _ in range(100)] + [(["hot"], 100)]
        labels = {"service_name": "noise"}
        store_profile(tmp_path / "store", start + 10 * index, [(*s, labels) for s in samples])
    daemon = serve(interval="200ms")
    daemon.host.spawn(compiled("two_callers.c"), "spinner")
    wait_until(lambda: daemon.metrics()['samples_total{profile="cpu"}'])
    before = peak_mib(daemon.pid)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: daemon.get("/api/graph?service=noise", BEARER), range(4)))
    graph = json.loads(answers[0].body)
    assert graph["pruned"] and sum(graph["cells"][2::4]) == 30 * 200 * 10**7
    assert all(answer.status == 200 for answer in answers)
    assert peak_mib(daemon.pid) < before + 12
    assert not any(n for name, n in daemon.metrics().items() if name.startswith("lost_samples"))
    assert all("query" not in read(f"/proc/{p}/cmdline") for p in children(daemon.pid))


def test_a_download_too_large_to_merge_keeps_its_totals(serve, tmp_path):
    start = int(time.time()) - 1500
    for index in range(30):
        samples = [(["main", f"{index}.{i}" + "x" * 5000], 1) for i in range(100)]
        store_profile(tmp_path / "store", start + 10 * index, [*samples, (["main", "hot"], 50)])
    profile = decode_profile(serve().get("/api/pprof", BEARER).body)
    assert profile.total() == 30 * 150 * 10**7
    assert profile.share(lambda sample: sample.names == ["hot", "main"]) == pytest.approx(1 / 3)
    assert profile.comments[0].startswith("reduced to")
