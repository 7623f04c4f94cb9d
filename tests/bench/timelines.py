"""The size and speed of the page and the exports, for 250,000 samples and waits in a minute.

Usage: /usr/bin/python3 tests/bench/timelines.py
"""

import resource
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from support.browser import Browser  # noqa: E402
from support.profd import profd  # noqa: E402
from support.timed import busy_threads, write_timed  # noqa: E402

MOMENTS = 250_000
ROUNDS = 5
ACTIONS = {
    "a range": "page.threads.setRange({from: round * 1e9, to: 40e9})",
    "a thread": "page.threads.choose(page.threads.moments.tracks[round])",
    "a zoom of its chart": "page.threads.zoom(0.9)",
    "a screen of tracks": "byId('tracks').scrollTop += 200; page.threads.list.pane.draw()",
}


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def script_milliseconds(browser):
    """The CPU time of the page's thread, which a busy machine disturbs less than the clock's."""
    metrics = browser.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return 1000 * next(m["value"] for m in metrics if m["name"] == "ThreadTime")


def measure_page(path):
    browser = Browser()
    try:
        browser.open(path.as_uri())
        browser.driver.execute_cdp_cmd("Performance.enable", {})
        before = script_milliseconds(browser)
        browser.driver.refresh()
        browser.settle()
        print(f"  opening: {script_milliseconds(browser) - before:.0f} ms of CPU")
        for name, action in ACTIONS.items():
            times = []
            for round in range(ROUNDS):
                before = script_milliseconds(browser)
                browser.run(f"const [round] = arguments; {action}", round)
                times.append(script_milliseconds(browser) - before)
            print(f"  {name}: {statistics.median(times):.0f} ms of CPU")
    finally:
        browser.driver.quit()


def main():
    for threads, stacks_each in (1000, 20), (ROUNDS, 2000):
        with tempfile.TemporaryDirectory() as name:
            moments = busy_threads(threads, MOMENTS, seconds=60, stacks_each=stacks_each)
            profile = write_timed(Path(name, "profile"), moments, seconds=60)
            print(f"{threads} threads")
            for suffix in "firefox.json", "speedscope.json", "html":
                output, before = Path(name, f"out.{suffix}"), children_seconds()
                profd("report", profile, "-o", output)
                size, seconds = output.stat().st_size / 1e6, children_seconds() - before
                print(f"  {suffix}: {size:.1f} MB, written in {seconds:.2f} s of CPU")
            measure_page(output)


if __name__ == "__main__":
    main()
