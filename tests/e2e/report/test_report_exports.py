"""What --format firefox and speedscope write. test_report_viewers.py has the real importers."""

import json
from collections import Counter

import pytest
from exports import (
    added_up,
    assert_within_resolution,
    firefox_samples,
    reported,
    sample_weight,
    speedscope_stacks,
)
from report_tables import HOSTILE_NAMES

from support.made_up import PERIOD, store_profile, stored_path, write_profile
from support.profd import profd
from support.timed import MS, busy_threads, runs, task, thread, waits, write_timed

pytestmark = pytest.mark.sanitized

START = 1_700_000_000
STORY = [
    *runs(thread(100), ["main", "parse"], 0, 1000),
    *waits(thread(100), ["main", "nap"], 1000, 2000),
    *runs(thread(100), ["main", "parse"], 2000, 2500),
    *waits(thread(101), ["main", "want_lock"], 100.01, 777.77),
    *waits(thread(101), ["main", "parse"], 900, 1200, "throttled"),
    *waits(task("goroutine 7"), ["serve", "recv"], 0, 3000),
    (["[not sampled]"], {**thread(101), "state": "running"}, 0, -1, 3 * MS),
]


@pytest.fixture
def story(tmp_path):
    return write_timed(tmp_path / "story", STORY, seconds=3)


def export(format, *arguments):
    return json.loads(profd("report", "-f", format, *arguments).stdout)


def by_name(items):
    return {item["name"]: item for item in items}


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--where", "tid=101"],
        ["--focus", "parse"],
        ["--from", "0.5s", "--to", "1.1s"],
        ["--type", "samples"],
        ["--by", "state"],
    ],
    ids=" ".join,
)
def test_both_exports_hold_what_the_report_does(story, flags):
    expected = reported(story, *flags)
    speedscope = export("speedscope", story, *flags)
    whole, *threads = (speedscope_stacks(speedscope, p) for p in speedscope["profiles"])
    assert added_up(whole) == added_up(sum(threads, [])) == expected
    firefox = export("firefox", story, *flags)
    counts = Counter(s for t in firefox["threads"] for _, s in firefox_samples(firefox, t))
    assert_within_resolution(counts, expected, sample_weight(firefox), len(firefox["threads"]))


def test_speedscope_has_each_thread_in_time_order(story):
    speedscope = export("speedscope", story)
    profiles = by_name(speedscope["profiles"])
    assert len(profiles) == 4 and "goroutine 7 in app (pid 100)" in profiles
    assert speedscope_stacks(speedscope, profiles["worker (tid 100) in app (pid 100)"]) == [
        ("main;parse", 1000 * MS),
        ("main;nap", 1000 * MS),
        ("main;parse", 500 * MS),
    ]


def test_firefox_samples_lie_where_their_stacks_were_and_waits_are_markers(story):
    firefox = export("firefox", story)
    threads = by_name(firefox["threads"])
    samples = firefox_samples(firefox, threads["worker (tid 100)"])
    assert samples == sorted(samples)
    assert all((stack == "main;nap") == (1000 <= time < 2000) for time, stack in samples)
    markers = threads["worker (tid 101)"]["markers"]
    names = [firefox["shared"]["stringArray"][name] for name in markers["name"]]
    assert names == ["sleeping", "throttled"]
    assert markers["startTime"] + markers["endTime"] == pytest.approx([100.01, 900, 777.77, 1200])


def test_a_timers_sample_reaches_neither_into_a_wait_nor_past_the_end(tmp_path):
    moments = runs(thread(100), ["work"], 0, 10) + waits(thread(100), ["nap"], 3, 994.99)
    moments += runs(thread(100), ["work"], 995, 1000)
    firefox = export("firefox", write_timed(tmp_path / "edges", moments, seconds=1))
    samples = firefox_samples(firefox, firefox["threads"][0])
    assert all((stack == "nap") == (3 <= time < 995) for time, stack in samples)
    assert samples[-1][0] < firefox["meta"]["profilingEndTime"] == 1000


def test_a_cpu_recording_is_exported_sample_for_sample(tmp_path):
    path = write_timed(tmp_path / "cpu", runs(thread(100), ["main"], 0, 70), kind="cpu")
    result = profd("report", path, "-f", "firefox")
    firefox = json.loads(result.stdout)
    assert (sample_weight(firefox), result.stderr) == (PERIOD, "")
    assert [time for time, _ in firefox_samples(firefox, firefox["threads"][0])] == [
        *range(0, 70, 10)
    ]


def test_a_long_recording_gets_heavier_samples_and_says_so(tmp_path):
    moments = [m for tid in range(100, 120) for m in waits(thread(tid), ["main"], 0, 101_000 + tid)]
    result = profd("report", write_timed(tmp_path / "long", moments, seconds=102), "-f", "firefox")
    assert "each sample of the export stands for 5.00ms" in result.stderr
    count = sum(t["samples"]["length"] for t in json.loads(result.stdout)["threads"])
    assert count == round(sum(moment[-1] for moment in moments) / (5 * MS))


def test_rounding_loses_no_callers_time_in_many_small_stacks(tmp_path):
    moments = busy_threads(4, 2000, seconds=1, depth=4, stacks_each=200)
    moments += waits(thread(99), ["idle"], 0, 90_000.01)
    path = write_timed(tmp_path / "many", moments, seconds=91)
    firefox = export("firefox", path)
    expected = reported(path, "--where", "tid=102")
    samples = firefox_samples(firefox, by_name(firefox["threads"])["worker (tid 102)"])
    for callers in {stack.rsplit(";", cut)[0] + ";" for stack in expected for cut in (0, 2, 3, 4)}:
        value = sum(v for stack, v in expected.items() if f"{stack};".startswith(callers))
        count = sum(f"{stack};".startswith(callers) for _, stack in samples)
        assert abs(count * sample_weight(firefox) - value) < sample_weight(firefox), callers


def test_files_line_up_by_the_clock_and_hosts_keep_their_threads_apart(tmp_path):
    paths = [
        write_timed(
            tmp_path / host, runs({**thread(100), "host": host}, [host], 0, 10), start=start
        )
        for host, start in (("late", START + 5), ("early", START))
    ]
    firefox = export("firefox", *paths)
    late, early = firefox["threads"]
    assert firefox_samples(firefox, late) + firefox_samples(firefox, early) == [
        (5000, "late"),
        (0, "early"),
    ]
    assert late["tid"] != early["tid"] and late["pid"] != early["pid"]
    assert firefox["meta"]["startTime"] == START * 1000


def test_the_store_is_exported_where_it_has_times(tmp_path):
    store_profile(tmp_path, START, [(["old"], 3)])
    moments = runs(thread(100), ["new"], 0, 50)
    write_timed(stored_path(tmp_path, START + 10), moments, kind="cpu", start=START + 10)
    assert "have none" in profd("report", "--dir", tmp_path, "-f", "firefox", status=1).stderr
    firefox = export("firefox", "--dir", tmp_path, "--since", f"@{START + 10}")
    assert [stack for _, stack in firefox_samples(firefox, firefox["threads"][0])] == ["new"] * 5
    speedscope = export("speedscope", "--dir", tmp_path)
    (whole,) = speedscope["profiles"]
    assert dict(speedscope_stacks(speedscope, whole)) == {"old": 3 * PERIOD, "new": 5 * PERIOD}


def test_without_times_firefox_is_refused_and_speedscope_has_no_order(tmp_path):
    path = write_profile(tmp_path / "plain", [(["main"], 2), ([], 1)])
    output = tmp_path / "x.firefox.json"
    assert "needs times" in profd("report", path, "-o", output, status=1).stderr
    assert not output.exists()
    result = profd("report", path, "-f", "speedscope")
    assert "no time order" in result.stderr
    speedscope = json.loads(result.stdout)
    (whole,) = speedscope["profiles"]
    assert dict(speedscope_stacks(speedscope, whole)) == {"main": 2 * PERIOD, "[no stack]": PERIOD}


@pytest.mark.parametrize("format", ["firefox", "speedscope"])
def test_a_difference_is_refused(story, format):
    assert "difference" in profd("report", story, "--base", story, "-f", format, status=1).stderr


def test_any_name_comes_through(tmp_path):
    moments = [m for i, n in enumerate(HOSTILE_NAMES) for m in runs(thread(i + 1, n), [n], 0, 10)]
    path = write_timed(tmp_path / "names", moments)
    firefox = export("firefox", path)
    for name, exported in zip(HOSTILE_NAMES, firefox["threads"], strict=True):
        assert exported["name"].startswith(name)
        assert firefox_samples(firefox, exported) == [(0, name)]
    assert [f["name"] for f in export("speedscope", path)["shared"]["frames"]][1:] == HOSTILE_NAMES
