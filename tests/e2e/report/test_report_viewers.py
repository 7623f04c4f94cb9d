"""Real recordings, exported and loaded by the viewers' own importers."""

import base64
import csv
import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from exports import assert_within_resolution, reported, sample_weight
from selenium import webdriver
from selenium.webdriver import Keys

from support.profd import OWN_PID_NAMESPACE, profd, wait_until

pytestmark = pytest.mark.slow

OFFLINE = ["unshare", "--net"]
MODES = {
    "cpu": [],
    "off-cpu": ["--off-cpu"],
    "wall": ["--wall", "--wakers"],
    "probe": ["--probe", "{program}:want_lock", "--probe", "{program}:first_work"],
    "event": ["--event", "context-switches"],
}
PERFETTO_STACKS = """
    WITH RECURSIVE stacks(id, names) AS (
        SELECT c.id, f.name FROM stack_profile_callsite c
        JOIN stack_profile_frame f ON f.id = c.frame_id WHERE c.parent_id IS NULL
        UNION ALL
        SELECT c.id, s.names || ';' || f.name FROM stacks s
        JOIN stack_profile_callsite c ON c.parent_id = s.id
        JOIN stack_profile_frame f ON f.id = c.frame_id)
    SELECT names, count(*) FROM cpu_profile_stack_sample JOIN stacks ON stacks.id = callsite_id
    GROUP BY names"""


def path_in(variable):
    return Path(os.environ.get(variable) or pytest.skip(f"{variable} is not set"))


@pytest.fixture(scope="module", params=MODES)
def recording(request, compiled, tmp_path_factory):
    program, path = compiled("phases.c", "-pthread"), tmp_path_factory.mktemp("viewers") / "profile"
    flags = [flag.format(program=program) for flag in MODES[request.param]]
    profd("record", *flags, "-o", path, "--", program, 200)
    return path


def exported(recording, format):
    path = recording.with_name(f"export.{format}.json")
    profd("report", recording, "-o", path)
    return path, json.loads(path.read_text())


def test_perfetto_counts_the_same_totals(recording):
    program = path_in("PROFD_TEST_TRACE_PROCESSOR")
    path, export = exported(recording, "firefox")

    def query(sql):
        text = subprocess.check_output([*OFFLINE, program, "-Q", sql, path], text=True)
        return list(csv.reader(text.strip().splitlines()))[1:]

    counts = {stack: int(count) for stack, count in query(PERFETTO_STACKS)}
    threads = export["threads"]
    assert_within_resolution(counts, reported(recording), sample_weight(export), len(threads))
    assert query("SELECT name FROM stats WHERE severity != 'info' AND value > 0") == []
    assert query("SELECT count(*) FROM slice") == [
        [str(sum(t["markers"]["length"] for t in threads))]
    ]
    named = query("SELECT name FROM thread WHERE name GLOB '* (tid *'")
    shown = [t for t in threads if t["samples"]["length"] or t["markers"]["length"]]
    assert sorted(named) == sorted([t["name"]] for t in shown)


def test_the_firefox_profiler_adds_up_the_same_totals(recording, tmp_path_factory):
    program = path_in("PROFD_TEST_FIREFOX_PROFILER")
    path, export = exported(recording, "firefox")
    # Its server may start later than `load` waits for, and ends with the namespace.
    script = """
        "$0" load "$1" >&2
        until "$0" profile info >&2; do sleep 1; done
        for thread in $(seq 0 "$2"); do
            "$0" thread functions --thread "t-$thread" --limit 100000 --json | tr -d '\n'
            echo
        done"""
    threads = export["threads"]
    command = [
        *OWN_PID_NAMESPACE,
        *OFFLINE,
        "sh",
        "-c",
        script,
        program,
        path,
        str(len(threads) - 1),
    ]
    environment = {**os.environ, "PROFILER_CLI_SESSION_DIR": str(tmp_path_factory.mktemp("cli"))}
    lines = subprocess.check_output(command, env=environment, text=True, timeout=120).splitlines()
    found, expected = Counter(), Counter()
    for answer in map(json.loads, lines):
        unit = 1e6 if answer["weightType"] == "tracing-ms" else 1
        found.update({f["name"]: f["selfSamples"] * unit for f in answer["functions"]})
    stacks = reported(recording)
    for stack, value in stacks.items():
        expected[stack.rsplit(";", 1)[-1]] += value
    weight = sample_weight(export)
    assert found.total() == pytest.approx(expected.total(), abs=weight * 0.501)
    for name, value in expected.items():
        places = sum(f";{stack}".endswith(f";{name}") for stack in stacks) * len(threads)
        assert found[name] == pytest.approx(value, abs=weight * places), name


def stacks_of_events(saved, profile):
    names = [frame["name"] for frame in saved["shared"]["frames"]]
    stacks, stack, since = Counter(), [], 0
    for event in profile["events"]:
        stacks[";".join(stack)] += event["at"] - since
        since = event["at"]
        stack = [*stack, names[event["frame"]]] if event["type"] == "O" else stack[:-1]
    return +stacks


def test_speedscope_adds_up_the_same_totals(recording, browser, tmp_path):
    page = path_in("PROFD_TEST_SPEEDSCOPE") / "dist/release/index.html"
    path, _ = exported(recording, "speedscope")
    # As its own command opens a file. What it then saves is made from what it has imported.
    loader = tmp_path / "loader.js"
    content = base64.b64encode(path.read_bytes()).decode()
    loader.write_text(f"speedscope.loadFileFromBase64('{path.name}', '{content}')")
    browser.driver.get(f"{page.as_uri()}#localProfilePath={loader}")
    wait_until(lambda: browser.driver.title != "speedscope")
    browser.run("""
        HTMLAnchorElement.prototype.click = () => {};
        URL.createObjectURL = (blob) => blob.text().then((text) => window.saved = text)""")
    webdriver.ActionChains(browser.driver).key_down(Keys.CONTROL).send_keys("s").key_up(
        Keys.CONTROL
    ).perform()
    saved = json.loads(wait_until(lambda: browser.run("return window.saved")))
    whole, *threads = (stacks_of_events(saved, profile) for profile in saved["profiles"])
    assert whole == sum(threads, Counter()) == reported(recording)
