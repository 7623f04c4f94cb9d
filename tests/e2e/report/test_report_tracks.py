"""The page's thread tracks and flame chart, in Chromium."""

import pytest
from exports import reported
from report_tables import HOSTILE_NAMES, printable
from selenium import webdriver
from selenium.webdriver import Keys

from support.made_up import write_profile
from support.profd import profd, wait_until
from support.timed import MS, busy_threads, runs, task, thread, waits, write_timed
from support.tracks import Tracks

STORY = [
    *runs(thread(100), ["main", "parse"], 0, 1000),
    *waits(thread(100), ["main", "nap"], 1000, 2000),
    *runs(thread(100), ["main", "parse"], 2000, 3000),
    *waits(thread(100), ["main", "render"], 3000, 4000, "throttled"),
    *waits(thread(101), ["main", "query"], 0, 2000, "runnable"),
    *runs({**thread(101), "task": "goroutine 7"}, ["serve", "reply"], 2000, 2500),
    *waits(task("goroutine 7"), ["serve", "recv"], 500, 2000),
]
FIRST, SECOND, TASK = "worker (tid 100)", "worker (tid 101)", "goroutine 7"


@pytest.fixture
def show(browser, tmp_path):
    def show_moments(moments, fragment="raw=1", seconds=4, **options):
        profile = write_timed(tmp_path / "profile", moments, seconds=seconds, **options)
        profd("report", profile, "-o", tmp_path / "page.html")
        browser.open(f"{(tmp_path / 'page.html').as_uri()}#{fragment}")
        return Tracks(browser)

    return show_moments


def test_each_thread_and_task_has_a_track_in_its_states_colours(show, browser):
    page = show(STORY)
    assert page.titles() == [FIRST, SECOND, TASK]
    seen = [page.state_at(FIRST, seconds) for seconds in (0.5, 1.5, 2.5, 3.5)]
    assert seen == ["running", "sleeping", "running", "throttled"]
    seen = [page.state_at(TASK, seconds) for seconds in (0.2, 1, 2.2)]
    assert seen == [None, "sleeping", "running"]
    assert "throttled 1.00s" in browser.find("#states").text
    browser.press("t")
    assert page.state_at(SECOND, 1) == "runnable"


def test_a_drag_narrows_the_graph_as_from_and_to_do_and_is_in_the_address(show, browser, tmp_path):
    page = show(STORY)
    whole = page.stacks()
    page.drag(0.753, 2.256)
    start, end = (browser.find(field).get_attribute("value") for field in ("#from", "#to"))
    assert [float(start), float(end)] == pytest.approx([0.753, 2.256], abs=0.01)
    expected = reported(tmp_path / "profile", "--from", f"{start}s", "--to", f"{end}s")
    assert page.stacks() == pytest.approx(expected, abs=2)
    assert "render" not in [row[0] for row in browser.table()]
    browser.open(browser.driver.current_url)
    assert page.stacks() == pytest.approx(expected, abs=2)
    browser.find("#clear-range").click()
    assert page.stacks() == whole
    browser.driver.back()
    wait_until(lambda: page.stacks() != whole)


def test_a_click_shows_one_thread_in_time_order(show, browser):
    page = show(STORY)
    page.click(FIRST)
    assert browser.find("#chart-title").text == FIRST
    assert page.stacks() == {
        "main;parse": 2000 * MS,
        "main;nap": 1000 * MS,
        "main;render": 1000 * MS,
    }
    assert page.chart(1) == [["main", 0, 4]]
    assert page.chart(2) == [["parse", 0, 1], ["nap", 1, 2], ["parse", 2, 3], ["render", 3, 4]]
    page.point_at_chart(2, 1.5)
    assert browser.find("#tooltip").text.startswith("nap\n1.00s to 2.00s (1.00s)")
    page.point_at_chart(2, 1.5, click=True)
    assert page.stacks() == {"main;nap": 1000 * MS}
    browser.find("#raw").click()
    assert page.chart(3) == [["[sleeping]", 1, 2]]
    browser.find("#clear-range").click()
    page.click(TASK)
    assert page.chart(2) == [["recv", 0.5, 2], ["reply", 2, 2.5]]
    browser.find("#clear-track").click()
    assert not browser.find("#chart").is_displayed()


def test_the_keyboard_does_all_of_it(show, browser):
    page = show(STORY)
    browser.find("#find-track").send_keys("work 100", Keys.TAB, "1", Keys.TAB, "3", Keys.ENTER)
    browser.find("#find-track").send_keys("0", Keys.BACKSPACE, Keys.ENTER)
    assert page.titles() == [FIRST, SECOND]
    browser.press(*[Keys.DOWN] * page.titles().index(FIRST), Keys.ENTER)
    assert page.stacks() == {"main;nap": 1000 * MS, "main;parse": 1000 * MS}
    browser.press(Keys.RIGHT)
    webdriver.ActionChains(browser.driver).key_down(Keys.SHIFT).send_keys(Keys.LEFT).key_up(
        Keys.SHIFT
    ).perform()
    assert page.range() == [1.2, 3]
    browser.find("#chart").send_keys(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert page.range() == [2, 3]
    browser.press("-", "m")
    assert page.range() == [1.5, 3.5]
    assert browser.run("return page.threads.list.pane.view") == {"from": 1.5e9, "to": 3.5e9}
    browser.press(Keys.ESCAPE, Keys.ESCAPE)
    assert page.range() is None and len(page.stacks()) == 6


def test_a_wrong_range_is_said_or_ignored(show, browser):
    page = show(STORY, "from=x&to=-1&left=9&right=1e999&track=gone")
    assert page.range() is None and len(page.stacks()) >= 5
    browser.find("#from").send_keys("9", Keys.ENTER)
    assert "must start before its end" in browser.find("#range").text
    assert page.range() is None


def test_a_call_inside_another_interrupts_it(show):
    calls = [(["outer"], 0, 3000), (["outer", "inner"], 1000, 1000), (["outer"], 3500, 250)]
    moments = [(stack, thread(100), t * MS, span * MS, span * MS) for stack, t, span in calls]
    page = show(moments, kind="probe")
    assert page.chart(1) == [["outer", 0, 3], ["outer", 3.5, 3.75]]
    assert page.chart(2) == [["inner", 1, 2]]


def test_waits_shorter_than_a_pixel_fill_the_chart_from_its_edge(show):
    moments = [m for i in range(4000) for m in waits(thread(100), ["main", f"f{i % 2}"], i, i + 1)]
    page = show(moments, "raw=1&from=0.0005&to=3.9")
    assert page.chart(1) == [["main", 0, 3.9]]
    assert 0 < len(page.chart(2)) <= 1400


def test_a_wait_that_stands_for_others_is_drawn_true_and_counted_in_full(show, browser):
    labels = {**thread(100), "state": "sleeping"}
    page = show(
        [(["main"], labels, 1000 * MS, 1000 * MS, 3000 * MS), (["untimed"], labels, 0, -1, MS)]
    )
    assert page.chart(1) == [["main", 1, 2]]
    assert page.stacks() == {"main": 3000 * MS, "untimed": MS}
    assert "thinning" in browser.find("#states").text


def test_idle_time_stays_aside_in_a_range_but_not_for_its_own_thread(show, browser):
    idle = ["main", "pool", "epoll_wait", "k:do_epoll_wait", "k:__schedule"]
    moments = runs(thread(100), ["main", "work"], 0, 4000) + waits(thread(101), idle, 0, 4000)
    page = show(moments, "from=1&to=2")
    assert page.stacks() == {"main;work;[running]": 1000 * MS}
    assert "idle, left out: 1.00s" in browser.find("#summary").text
    page.click(SECOND)
    assert sum(page.stacks().values()) == 1000 * MS and "pool" in next(iter(page.stacks()))


def test_names_stay_text(show, browser):
    moments = [m for name in HOSTILE_NAMES for m in waits(task(name), [name], 0, 4000)]
    page = show(moments)
    for name in HOSTILE_NAMES[:2] + HOSTILE_NAMES[4:5]:
        page.click(printable(name))
        page.point_at_chart(1, 2)
        assert browser.find("#chart-title").text == printable(name)
        assert browser.find("#tooltip .name").text == printable(name)
    assert browser.run("return window.injected") is None


def test_a_thousand_threads_fit_a_phone(show, browser):
    metrics = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    try:
        page = show(busy_threads(1000, 2000, seconds=4, depth=2, stacks_each=1))
        browser.find("#tracks").send_keys(Keys.END, Keys.ENTER)
        assert browser.find("#chart-title").text == page.titles()[999]
        assert browser.run("return document.documentElement.scrollWidth") <= 360
        assert browser.run("return page.threads.list.pane.canvas.height") <= 300
    finally:
        browser.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_without_times_for_all_of_it_there_are_no_tracks(browser, tmp_path):
    timed = write_timed(tmp_path / "timed", runs(thread(100), ["new"], 0, 10), kind="cpu")
    plain = write_profile(tmp_path / "plain", [(["old"], 1)])
    for files, note in ([plain], False), ([timed, plain], True), ([timed, "--base", timed], False):
        profd("report", *files, "-o", tmp_path / "page.html")
        browser.open((tmp_path / "page.html").as_uri())
        assert not browser.find("#threads").is_displayed()
        assert ("no tracks" in browser.find("#kinds").text) == note
