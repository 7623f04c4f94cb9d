"""How each format shows waits, for a profile with known contents."""

import re
import time
from urllib.parse import quote

import pytest
from report_tables import HOSTILE_NAMES, Wait, our_top, printable, read_waits

from support.daemon import TOKEN, Daemon, Host
from support.made_up import SECOND, At, store_profile, write_profile
from support.pprof import decode_profile
from support.profd import profd

FUTEX = ["k:do_futex", "k:__schedule"]
HOLDER = ["main", "hold_lock", "pthread_mutex_unlock", "k:try_to_wake_up"]


def sample(frames, seconds, state, thread):
    labels = {"state": state, "thread_name": thread, "service_name": "web"}
    return frames, [1, seconds * SECOND], labels


WANTING = ["main", "want_lock", "pthread_mutex_lock", *FUTEX]
SAMPLES = [
    sample([*WANTING, At("[woken by]"), *HOLDER], 6, "sleeping", "a"),
    sample(["main", "hold_lock", "k:__schedule"], 3, "throttled", "b"),
    sample(["main", "hold_lock", "k:__schedule"], 1, "runnable", "b"),
    sample(["pool", "next_job", "pthread_cond_wait", *FUTEX], 90, "sleeping", "pool"),
]
WAKER = "pthread_mutex_unlock < hold_lock < main"
IDLE = "idle, left out: 90.0s (90.0s in pthread_cond_wait < next_job)"


@pytest.fixture
def profile(tmp_path):
    return write_profile(tmp_path / "waits.pb.gz", SAMPLES, kind="off-cpu")


def test_the_table_names_the_wait_and_its_waker_and_counts_what_is_idle(profile):
    text = profd("report", profile).stdout
    assert text.startswith("off_cpu: 10.0s of 100s in 10.0s")
    assert f"\nsleeping 6.00s (lock 6.00s), runnable 1.00s, throttled 3.00s\n{IDLE}\n" in text
    assert read_waits(text) == [
        Wait(
            60,
            "sleeping: lock",
            "pthread_mutex_lock < want_lock < main",
            [WAKER],
        ),
        Wait(30, "throttled", "hold_lock < main", []),
        Wait(10, "runnable", "hold_lock < main", []),
    ]
    assert our_top(profile, "--sort", "total")["hold_lock"][2] == "4.00s"


@pytest.mark.parametrize("format", ["top", "tree", "svg"])
def test_raw_brings_back_idle_time_and_the_scheduler(profile, format):
    brief = profd("report", profile, "-f", format).stdout
    assert "__schedule" not in brief and "try_to_wake_up" not in brief
    assert "sleeping: lock" in brief and "idle, left out: 90.0s" in brief
    raw = profd("report", profile, "-f", format, "--raw").stdout
    assert "off_cpu: 100s" in raw and "__schedule" in raw and "next_job" in raw
    assert "idle" not in raw


def test_a_filter_that_leaves_only_idle_threads_shows_them(profile):
    (wait,) = read_waits(profd("report", profile, "--where", "thread_name=pool").stdout)
    assert wait.place == "pthread_cond_wait < next_job < pool"


def test_a_group_that_only_idled_gets_no_empty_table(profile):
    text = profd("report", profile, "--by", "thread_name").stdout
    assert re.findall(r"^thread_name=(\w+)", text, re.MULTILINE) == ["a", "b"]


def test_folded_and_pprof_keep_whole_stacks_and_totals(profile):
    lines = profd("report", profile, "-f", "folded").stdout.splitlines()
    assert f"pool;next_job;pthread_cond_wait;do_futex;__schedule {90 * SECOND}" in lines
    assert sum(int(line.split()[-1]) for line in lines) == 100 * SECOND
    merged = decode_profile(profd("report", profile, "-f", "pprof", text=False).stdout)
    assert merged.total("off_cpu") == 100 * SECOND
    assert {s.names[0] for s in merged.samples} == {"__schedule", "try_to_wake_up"}


def test_a_comparison_shows_which_waits_changed(profile, tmp_path):
    less = [sample(WANTING, 1, "sleeping", "a"), *SAMPLES[1:]]
    base = write_profile(tmp_path / "base.pb.gz", less, kind="off-cpu")
    (wait,) = read_waits(profd("report", profile, "--base", base).stdout)
    assert (wait.share, wait.state) == (100, "sleeping: lock")


def test_names_cannot_steer_the_terminal(tmp_path):
    samples = [
        sample([name, "k:do_futex", At("[woken by]"), name], 1, "sleeping", "a")
        for name in HOSTILE_NAMES
    ]
    samples.append(sample([HOSTILE_NAMES[5], "pthread_cond_wait", *FUTEX], 10, "sleeping", "b"))
    text = profd("report", write_profile(tmp_path / "odd", samples, kind="wall")).stdout
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
    assert text.count(printable(HOSTILE_NAMES[5])) == 3


def assert_page_explains_waits(page, depth):
    assert IDLE in page.find("#summary").text
    assert "throttled 3.00s" in page.find("#kinds").text
    assert page.row(depth) == {"main": 1}
    assert page.table()[:2] == [
        [f"want_lock[sleeping: lock], woken by {WAKER}", "6.00s 60.0%", "6.00s 60.0%"],
        ["hold_lock[throttled] 3.00s[runnable] 1.00s", "4.00s 40.0%", "4.00s 40.0%"],
    ]
    assert page.box("pthread_mutex_unlock")["share"] == pytest.approx(0.6)
    page.press("i")
    assert page.row(depth) == {"[sleeping: lock]": 0.6, "[throttled]": 0.3, "[runnable]": 0.1}
    page.press("i", "r")
    page.settle()
    assert page.row(depth) == {"pool": 0.9, "main": 0.1}
    assert page.table()[0] == ["__schedule", "100s 100.0%", "100s 100.0%"]
    page.press("/", "hold_lock")
    assert page.find("#matched").text == "Matched 4.00s (4.0%)"


def test_the_saved_page_explains_waits_and_switches_to_raw(profile, browser, tmp_path):
    profd("report", profile, "-o", tmp_path / "page.html")
    browser.open((tmp_path / "page.html").as_uri())
    assert_page_explains_waits(browser, depth=1)


@pytest.mark.slow
def test_the_store_and_the_daemons_page_do_the_same(browser, tmp_path):
    store_profile(tmp_path / "store", int(time.time()) - 300, SAMPLES, kind="off-cpu")
    assert IDLE in profd("report", "--dir", tmp_path / "store", "--off-cpu").stdout
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="5m")
        browser.open(f"http://me:{quote(TOKEN)}@127.0.0.1:{daemon.port}/#kind=off-cpu")
        assert_page_explains_waits(browser, depth=2)
        browser.driver.get("about:blank")
