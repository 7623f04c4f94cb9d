"""The saved page, in Chromium."""

import pytest
from report_tables import HOSTILE_NAMES
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from support.made_up import write_profile
from support.profd import profd, wait_until

SAMPLES = [
    (["main", "serve", "parse", "parse", "copy"], 30, {"service_name": "web"}),
    (["main", ("serve", "check")], 20, {"service_name": "web"}),
    (["main", "serve", "j:script"], 10, {"service_name": "web"}),
    (["main", "query", "copy"], 25, {"service_name": "db"}),
    (["main", "query", "k:read"], 15, {"service_name": "db"}),
]


@pytest.fixture
def show(browser, tmp_path):
    def show_samples(samples, *flags, **options):
        profile = write_profile(tmp_path / "profile", samples, **options)
        profd("report", profile, *flags, "-o", tmp_path / "page.html")
        browser.open((tmp_path / "page.html").as_uri())
        return browser

    return show_samples


def test_a_click_zooms_and_back_undoes_it(show):
    page = show(SAMPLES)
    assert page.row(2) == {"serve": 0.6, "query": 0.4}
    page.point("serve", click=True)
    assert page.row(3) == {"parse": 0.5, "check": 0.33, "script": 0.17}
    assert "read" not in [row[0] for row in page.table()]
    page.driver.back()
    wait_until(lambda: page.row(2) == {"serve": 0.6, "query": 0.4})
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_search_counts_each_sample_once(show):
    page = show(SAMPLES)
    plain = page.colour("parse")
    page.press("/", "parse|copy")
    assert page.find("#matched").text == "Matched 550ms (55.0%)"
    assert page.colour("parse") == page.colour("copy") != plain
    assert [row[0] for row in page.table()] == ["copy", "parse"]
    page.press("(")
    assert page.find("#matched").text == "Matched 0 (0.0%)"


def test_the_table_sorts_and_searches(show):
    page = show(SAMPLES)
    assert page.table()[0] == ["copy", "550ms 55.0%", "550ms 55.0%"]
    page.find("th [value=total]").click()
    assert page.table()[0] == ["main", "0 0.0%", "1.00s 100.0%"]
    assert ["parse", "0 0.0%", "300ms 30.0%"] in page.table()
    page.find("tbody tr:nth-child(2)").click()
    assert page.find("#search").get_attribute("value") == "^serve$"


def test_scrolling_reaches_every_row(show):
    page = show([([f"f{count}"], count) for count in range(1, 150)])
    wait_until(lambda: page.run("byId('functions').scrollTop = 1e6") or page.table()[-1][0] == "f1")
    assert len(page.table()) == 149


def test_inverting_and_grouping(show):
    page = show(SAMPLES)
    page.find("#invert").click()
    assert page.row(1) == {"copy": 0.55, "check": 0.2, "read": 0.15, "script": 0.1}
    page.point("copy", click=True)
    assert page.row(2) == {"parse": 0.55, "query": 0.45}
    Select(page.find("#by")).select_by_value("service_name")
    assert page.row(1) == {"service_name=web": 0.6, "service_name=db": 0.4}


def test_kinds_of_frame_differ_and_the_tooltip_has_the_line(show):
    page = show(SAMPLES)
    native, inlined, kernel, script = map(page.colour, ["parse", "check", "read", "script"])
    assert [colour.index(max(colour)) for colour in (native, script, kernel)] == [0, 1, 2]
    assert inlined[0] - inlined[1] < 30 < native[0] - native[1]
    page.point("parse")
    assert page.find("#tooltip").text.splitlines() == [
        "parse",
        "Total 300ms (30.0%)",
        "app.c:30",
        "native in /usr/bin/app",
    ]


def test_the_keyboard_works_and_the_address_restores_the_view(show):
    page = show(SAMPLES)
    light = page.colour("query")
    page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER, "t", "/", "read")
    page.open(page.driver.current_url)
    assert page.row(2) == {"query": 1}
    assert page.find("#matched").text == "Matched 150ms (37.5%) of the zoomed frame"
    assert sum(page.colour("query")) < sum(light)
    page.press(Keys.ESCAPE, Keys.ESCAPE)
    assert (len(page.row(2)), page.find("#matched").text) == (2, "")


def test_a_comparison_shows_growth_red_and_what_is_gone_blue(show, tmp_path):
    base = write_profile(tmp_path / "base", [(["grown"], 10), (["gone"], 20), (["same"], 20)])
    page = show([(["grown"], 50), (["same"], 20)], "--base", base)
    (red, _, blue), (gone_red, _, gone_blue) = page.colour("grown"), page.colour("gone")
    assert red > blue and gone_blue > gone_red and len(set(page.colour("same"))) == 1
    assert [row[:2] for row in page.table()[:2]] == [
        ["grown", "+400ms +80.0%"],
        ["gone", "−200ms −40.0%"],
    ]


def test_hostile_names_stay_text_on_the_page(show):
    samples = [([name], 1, {name: name}) for name in HOSTILE_NAMES]
    page = show(samples, "--by", HOSTILE_NAMES[1], file=HOSTILE_NAMES[0])
    for name in HOSTILE_NAMES[:3]:
        page.point(name)
        assert page.find("#tooltip").text.startswith(f"{name}\n")
        assert f"{HOSTILE_NAMES[0]}:" in page.find("#tooltip").text
    assert f"{HOSTILE_NAMES[1]}={HOSTILE_NAMES[1]}" in page.row(1)
    assert "new\\x0aline\\x0d" in [row[0] for row in page.table()]
    assert page.run("return [window.injected, document.images.length]") == [None, 0]


def test_an_empty_profile_says_so(show):
    assert show([]).find("#notice").text == "There are no samples here."
