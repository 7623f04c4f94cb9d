"""Held memory is a level: in reports of files and stores, and on the daemon's page."""

import json
import re
import subprocess
import time
from urllib.parse import quote, urlsplit

import pytest
from report_tables import HOSTILE_NAMES, our_top, printable, their_top
from selenium import webdriver
from selenium.webdriver.support.select import Select

from support.daemon import BEARER, TOKEN, Daemon, Host
from support.made_up import FIRST_TOUCH, store_profile, stored_path, write_profile
from support.memory import MIB
from support.pprof import decode_profile, read_profile
from support.profd import profd
from support.protobuf import encode

ODD_NAME = HOSTILE_NAMES[1]


def minute_of_memory(minute, host):
    """The cache grows by 10 MiB a minute. A job holds 500 MiB in minutes 3 and 4, and is killed."""
    web = {"host": host, "service_name": "web", "pid": 1}
    samples = [
        (["main", "cache"], [10 * MIB, 10 * MIB * (minute + 1)], web),
        (["main", "churn"], [30 * MIB, 0], web),
        (["main", "config"], [0, 50 * MIB], web),
    ]
    if minute in (3, 4):
        job = {"host": host, "service_name": "job", "pid": 2}
        samples.append((["run", "load"], [500 * MIB * (minute == 3), 500 * MIB], job))
    return samples


def fill(store, start, host="a", minutes=10):
    for minute in range(minutes):
        store_profile(store, start + 60 * minute, minute_of_memory(minute, host), 60, "memory")


def store_kill(store, time, pid, comm, mebibytes):
    labels = {"host": "a", "service_name": "job", "pid": pid, "comm": comm}
    store_profile(store, time, [(["run", f"load{pid}"], [mebibytes * MIB], labels)], 1, "oom")


@pytest.fixture
def start(tmp_path):
    """Stores ten minutes, and gives their start."""
    first = int(time.time()) // 60 * 60 - 1500
    fill(tmp_path / "store", first)
    store_kill(tmp_path / "store", first + 301, 2, ODD_NAME, 700)
    store_kill(tmp_path / "store", first + 451, 3, "again", 600)
    return first


@pytest.fixture
def store(start, tmp_path):
    return "--dir", tmp_path / "store"


def minutes(start, since, until):
    return "--since", f"@{start + 60 * since}", "--until", f"@{start + 60 * until}"


def leaves(*arguments):
    """MiB by function; in a comparison, the change."""
    return {
        name: int(float(row[0].rstrip("M")))
        for name, row in our_top(*arguments).items()
        if row[0] != "0"
    }


def totals(profile):
    return profile.total("alloc_space") // MIB, profile.total("inuse_space") // MIB


def test_a_range_of_a_store_holds_what_its_end_held(start, store):
    memory = *store, "--memory"
    assert leaves(*memory) == {"cache": 100, "config": 50}
    assert leaves(*memory, *minutes(start, 0, 4)) == {"cache": 40, "config": 50, "load": 500}
    assert leaves(*memory, "--type", "alloc_space") == {"cache": 100, "churn": 300, "load": 500}
    heading, caveat = profd("report", *memory).stdout.splitlines()[:2]
    end = time.strftime("%F %T %Z", time.localtime(start + 600))
    assert (heading, caveat) == (f"inuse_space: 150M at {end}", FIRST_TOUCH)
    ended = profd("report", *memory, "--where", "pid=2")
    assert "load" not in ended.stdout and "nothing that matches was held" in ended.stderr


@pytest.mark.sanitized
def test_what_grew_is_the_end_less_the_start(start, store, tmp_path):
    growth = *store, "--memory", "--growth"
    assert leaves(*growth, *minutes(start, 2, 5)) == {"cache": 30, "load": 500}
    assert leaves(*growth, *minutes(start, 4, 6)) == {"cache": 20, "load": -500}
    assert leaves(*growth, *minutes(start, 7, 8)) == {"cache": 10}
    # Nothing is known of the time before the first profile.
    assert leaves(*growth) == {"cache": 90}
    alone = profd("report", *growth, *minutes(start, 0, 1), status=1)
    assert "no earlier memory profile" in alone.stderr
    profd("report", *growth, *minutes(start, 2, 5), "-o", tmp_path / "grew.pb.gz")
    assert leaves(tmp_path / "grew.pb.gz") == {"cache": 30, "load": 500}
    assert totals(read_profile(tmp_path / "grew.pb.gz")) == (3 * 40 + 500, 530)


def test_a_picture_of_growth_has_room_only_for_what_changed(start, store):
    svg = profd("report", *store, "--memory", "--growth", *minutes(start, 6, 9), "-f", "svg").stdout
    widths = dict(re.findall(r'<title>(\w+) [^<]*</title><rect [^>]*width="(.*?)"', svg))
    assert widths == dict.fromkeys(["all", "main", "cache"], "1179.3")


def test_a_comparison_is_of_the_two_ends_whatever_their_lengths(start, store):
    base = "--base-since", f"@{start}"
    assert leaves(*store, "--memory", *minutes(start, 2, 10), *base) == {"cache": 80}


def test_after_a_gap_growth_begins_with_the_ranges_own_first_profile(start, store, tmp_path):
    for minute in 3, 4, 5:
        stored_path(tmp_path / "store", start + 60 * minute, 60, "memory").unlink()
    assert leaves(*store, "--memory", "--growth", *minutes(start, 6, 10)) == {"cache": 30}


def test_the_profile_before_stands_in_for_a_damaged_last_one(start, store, tmp_path):
    stored_path(tmp_path / "store", start + 540, 60, "memory").write_bytes(b"torn")
    assert leaves(*store, "--memory") == {"cache": 90, "config": 50}


def test_levels_that_are_older_than_the_stores_end_are_said_to_be(start, store, tmp_path):
    store_profile(tmp_path / "store", start + 540, [(["main"], 1)], 60)
    assert profd("report", *store, "--memory").stderr == ""
    store_profile(tmp_path / "store", start + 1200, [(["main"], 1)], 60)
    held, end = (time.strftime("%F %T %Z", time.localtime(start + at)) for at in (600, 1260))
    assert f"held at {held}, and not at {end}" in profd("report", *store, "--memory").stderr


def test_hosts_add_up_also_under_one_name(start, store, tmp_path):
    fill(tmp_path / "other", start, host="b", minutes=5)
    both = *store, "--dir", tmp_path / "other", "--memory"
    assert leaves(*both) == {"cache": 150, "config": 100, "load": 500}
    assert leaves(*both, "--growth", *minutes(start, 1, 3)) == {"cache": 40}
    fill(tmp_path / "twin", start, minutes=2)
    twins = *store, "--dir", tmp_path / "twin", "--memory"
    merged = profd("report", *twins, "-f", "pprof", text=False)
    assert totals(decode_profile(merged.stdout)) == (12 * 40 + 500, 150 + 70)
    (tmp_path / "twins.pb.gz").write_bytes(merged.stdout)
    assert leaves(tmp_path / "twins.pb.gz") == leaves(*twins) == {"cache": 120, "config": 100}
    assert "both hold the host a" in profd("report", *twins).stderr


@pytest.mark.sanitized
def test_files_in_any_order_and_merged_again(start, tmp_path):
    fill(tmp_path / "other", start, host="b", minutes=5)
    files = sorted(tmp_path.glob("*/v1/memory_*"))
    held = {"cache": 150, "config": 100, "load": 500}
    assert leaves(*files) == leaves(*reversed(files)) == held
    halves = tmp_path / "even.pb.gz", tmp_path / "odd.pb.gz"
    profd("report", *files[0::2], "--by", "service_name", "-o", halves[0])
    profd("report", *files[1::2], "-o", halves[1])
    profd("report", *halves, "-o", tmp_path / "all.pb.gz")
    assert leaves(*halves) == leaves(tmp_path / "all.pb.gz") == held
    assert totals(read_profile(tmp_path / "all.pb.gz")) == (15 * 40 + 1000, 750)
    assert their_top("-unit=MB", tmp_path / "all.pb.gz")["cache"][0] == "150MB"
    assert "profd::held" not in profd("report", tmp_path / "all.pb.gz", "-f", "html").stdout


GO_PROGRAM = """
package main

import ("os"; "runtime"; "runtime/pprof")

var kept [][]byte

func main() {
    runtime.MemProfileRate = 1
    for _, path := range os.Args[1:] {
        kept = append(kept, make([]byte, 20<<20))
        runtime.GC()
        file, _ := os.Create(path)
        pprof.WriteHeapProfile(file)
    }
}
"""


def test_heap_profiles_by_go_are_added_up_as_pprof_does_and_that_is_said(tmp_path):
    (tmp_path / "main.go").write_text(GO_PROGRAM)
    first, second = tmp_path / "first.pb.gz", tmp_path / "second.pb.gz"
    subprocess.run(["go", "run", tmp_path / "main.go", first, second], check=True)
    assert our_top(first, second)["main.main"][0] == "60.0M"
    assert "2 heap profiles do not name their process" in profd("report", first, second).stderr
    for type in "inuse_space", "alloc_space":
        assert our_top(second, "--base", first, "--type", type)["main.main"][0] == "+20.0M"
    result = profd("report", second, "--base", first)
    assert result.stderr == "" and FIRST_TOUCH not in result.stdout


@pytest.mark.parametrize("start_of_comment", ["#held ", "plain "])
def test_a_long_comment_that_is_repeated_without_end_is_refused(start_of_comment, tmp_path):
    strings = "", "inuse_space", "bytes", start_of_comment + "x" * MIB
    fields = (1, encode((1, 1), (2, 2))), (2, encode((2, [5]))), *((6, text) for text in strings)
    file = tmp_path / "comments.pb"
    file.write_bytes(encode(*fields, (13, [3] * 3)))
    assert "inuse_space: 5B" in profd("report", file).stdout
    file.write_bytes(encode(*fields, (13, [3] * 5000)))
    assert "its comments exceed 4 MiB" in profd("report", file, status=1).stderr


@pytest.mark.parametrize("format", ["top", "pprof"])
def test_two_kinds_of_memory_are_compared_but_not_added_up(format, tmp_path):
    values = {"memory": [MIB, MIB], "heap": [1, MIB, 1, 3 * MIB], "oom": [7 * MIB]}
    memory, heap, oom = (
        write_profile(tmp_path / f"{kind}.pb.gz", [(["f"], own, {"host": "a"})], kind=kind)
        for kind, own in values.items()
    )
    for files in (memory, heap), (oom, memory), (oom, heap):
        result = profd("report", *files, "-f", format, status=1)
        assert "profiles do not add up" in result.stderr
    assert leaves(oom, "--base", memory) == {"f": 6}


def test_a_stores_heap_profiles_have_two_levels(start, store, tmp_path):
    for minute in range(3):
        samples = [(["new"], [5, 5 * MIB, minute + 1, (minute + 1) * MIB], {"host": "a"})]
        store_profile(tmp_path / "store", start + 60 * minute, samples, 60, "heap")
    types = "alloc_objects", "alloc_space", "inuse_objects", "inuse_space"
    found = [our_top(*store, "--heap", "--type", type)["new"][0] for type in types]
    assert found == ["15", "15.0M", "3", "3.00M"]


@pytest.mark.parametrize("format", ["top", "tree", "folded", "svg", "html"])
def test_the_first_touch_is_named_in_every_format(store, format):
    for kind in ["--memory"], ["--memory", "--growth"], ["--oom"]:
        result = profd("report", *store, *kind, "-f", format)
        assert FIRST_TOUCH in (result.stderr if format == "folded" else result.stdout)


@pytest.mark.sanitized
def test_kills_are_listed_and_opened(start, store):
    heading, first, second = profd("report", *store, "--oom", "--list").stdout.splitlines()
    assert heading.split() == ["TIME", "HELD", "PID", "COMM", "SERVICE", "FILE"]
    assert first.startswith(time.strftime("%F %T", time.localtime(start + 301)))
    assert printable(ODD_NAME) in first
    *_, held, pid, comm, service, file = second.split()
    assert (held, pid, comm, service) == ("600M", "3", "again", "job")
    assert leaves(file) == leaves(*store, "--oom", "--where", "pid=3") == {"load3": 600}
    both = profd("report", *store, "--oom").stdout
    # They were never held at one time.
    assert re.match(r"inuse_space: 1.27G, .* to .*, 2 profiles\n", both)
    assert "pid=2: 700M" in both and "pid=3: 600M" in both
    none = profd("report", *store, "--oom", "--list", "--where", "pid=9")
    assert none.stdout == "" and "no such OOM kill" in none.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--memory --off-cpu", "only one of --off-cpu and --memory"),
        ("--memory a.pb.gz", "needs no such flag"),
        ("--growth a.pb.gz b.pb.gz", "give the earlier one as --base"),
        ("--growth --since 1h", "is for a store's --memory or --heap"),
        ("--memory --growth --type alloc_space", "is of what is held"),
        ("--memory --growth --since 1h --base-since 2h", "has its own base"),
        ("--memory --list", "goes with --oom"),
        ("--oom --list -f svg", "no other format"),
    ],
)
def test_flags_that_do_not_go_together(flags, message):
    assert message in profd("report", *flags.split(), status=2).stderr


def test_no_kill_is_told_from_no_watch_for_kills(tmp_path):
    store = "--dir", tmp_path / "store"
    store_profile(tmp_path / "store", 1_700_000_000, [(["main"], 1)])
    asked = (["--oom"], 1), (["--heap"], 1), (["--oom", "--list"], 0)
    for flags, status in asked:
        assert "memory = true" in profd("report", *store, *flags, status=status).stderr
    fill(tmp_path / "store", 1_700_000_000, minutes=1)
    for flags, status in asked:
        assert "memory = true" not in profd("report", *store, *flags, status=status).stderr


def test_a_store_without_memory_names_the_key(tmp_path):
    store_profile(tmp_path, 1_700_000_000, [(["main"], 1)])
    assert "memory = true" in profd("report", "--dir", tmp_path, "--memory", status=1).stderr


# ---- The page ----


@pytest.fixture
def daemon(start, tmp_path):
    with Host() as host:
        yield Daemon(host, tmp_path, interval="5m")


def ask(daemon, route):
    return json.loads(daemon.get(f"/api/{route}", BEARER).body)


@pytest.mark.sanitized
def test_the_routes(start, daemon):
    timeline = ask(daemon, "timeline?kind=memory")
    assert timeline["services"] == ["job", "web"]
    assert [bar["values"] for bar in timeline["bars"][3:6]] == [
        [500 * MIB, 90 * MIB],
        [500 * MIB, 100 * MIB],
        [0, 110 * MIB],
    ]
    # One bar for all of them.
    week = f"since={(start - 7 * 86400) * 1000}&until={(start + 600) * 1000}"
    (bar,) = ask(daemon, f"timeline?kind=memory&{week}")["bars"]
    assert (bar["values"], bar["peaks"]) == ([0, 150 * MIB], [500 * MIB, 150 * MIB])
    assert bar["peak"] == 600 * MIB

    def download(query):
        return decode_profile(daemon.get(f"/api/pprof?{query}", BEARER).body)

    assert totals(download("kind=memory")) == (900, 150)
    assert totals(download("kind=memory&service=job")) == (500, 0)
    assert download(f"kind=oom&id={timeline['kills'][1]['id']}").total("inuse_space") == 600 * MIB
    assert daemon.get("/api/pprof?kind=oom&id=1", BEARER).status == 404
    for query in (
        "growth=1",
        "kind=memory&growth=2",
        "kind=memory&type=cpu",
        "kind=memory&growth=1&type=alloc_space",
        "kind=memory&growth=1&base_since=5",
        "kind=oom&id=0",
    ):
        assert daemon.get(f"/api/graph?{query}", BEARER).status == 400, query


def changes(browser):
    return {name: own.split()[0] for name, own, _ in browser.table() if not own.startswith("0 ")}


def choose(browser, selector, value):
    Select(browser.find(selector)).select_by_value(value)
    browser.settle()


def test_the_page_shows_what_is_held_what_grew_and_kills(start, daemon, browser):
    browser.open(f"http://me:{quote(TOKEN)}@127.0.0.1:{daemon.port}/#kind=memory")
    assert changes(browser) == {"cache": "100M", "config": "50.0M"}
    assert browser.find("#summary").text.startswith("inuse_space 150M at ")
    assert FIRST_TOUCH in browser.find("#kinds").text.lower()

    browser.drag(start + 130, start + 290)
    assert changes(browser) == {"load": "+500M", "cache": "+30.0M"}
    assert browser.row(1) == {"service_name=job": 0.94, "service_name=web": 0.06}
    choose(browser, "#show", "held")
    assert changes(browser) == {"load": "500M", "cache": "50.0M", "config": "50.0M"}
    # The base is a third as long, which is nothing to a level.
    browser.drag(start + 10, start + 20, holding=webdriver.Keys.SHIFT)
    assert changes(browser) == {"load": "+500M", "cache": "+40.0M"}
    choose(browser, "#show", "allocated")
    assert changes(browser) == {"load": "+500M"}

    canvas = browser.find("#timeline")
    across = browser.run(f"return page.live.timeline.xOf({(start + 301) * 1000})")
    place = int(across - canvas.rect["width"] / 2), int(5 - canvas.rect["height"] / 2)
    pointer = webdriver.ActionChains(browser.driver, duration=0)
    pointer.move_to_element_with_offset(canvas, *place).perform()
    assert f"{ODD_NAME} (2) of job" in browser.find("#tooltip").text
    pointer.click().perform()
    browser.settle()
    assert changes(browser) == {"load2": "700M"}
    Select(browser.find("#kills")).select_by_index(1)
    browser.open(browser.driver.current_url)
    assert changes(browser) == {"load3": "600M"}
    download = urlsplit(browser.find("#download").get_attribute("href"))
    killed = decode_profile(daemon.get(f"{download.path}?{download.query}", BEARER).body)
    assert killed.total("inuse_space") == 600 * MIB
    assert browser.run("return window.injected") is None


def test_a_saved_comparison_of_levels_has_no_rates(tmp_path, browser):
    for name, seconds, held in ("short", 10, 100), ("long", 60, 130):
        samples = [(["cache"], [0, held * MIB], {"host": "a"})]
        write_profile(tmp_path / name, samples, seconds=seconds, kind="memory")
    profd("report", tmp_path / "long", "--base", tmp_path / "short", "-o", tmp_path / "page.html")
    browser.open(f"file://{tmp_path}/page.html#scale=rates")
    assert changes(browser) == {"cache": "+30.0M"}
