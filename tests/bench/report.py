"""Merging a day of profiles beside go tool pprof, and zooming a graph of 100,000 nodes.

Usage: /usr/bin/python3 tests/bench/report.py [DIRECTORY]; the directory keeps the made-up day.
"""

import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from support.browser import Browser  # noqa: E402
from support.made_up import profile_bytes, stored_path, write_profile  # noqa: E402
from support.profd import PROFD, profd  # noqa: E402

FILES = 8640
MIDNIGHT = 1_798_070_400
SAMPLES_PER_FILE = 190  # one busy CPU at 19 Hz
SERVICES = 12
DISTINCT_STACKS = 50_000
GRAPH_NODES = 100_000


def walk(rng, service):
    """A stack through a call graph in which a few callees are much hotter than the rest."""
    stack, function = ["_start", "__libc_start_main", "main"], service
    for _ in range(rng.randint(8, 36)):
        function = (function * 31 + int(rng.expovariate(1.6)) + 1) % 5000
        stack.append(f"{'k:' * (len(stack) > 33)}module_{function % 90}::function_{function}")
    return stack


def make_day(store):
    """Every file differs. Each hour the services restart, with new PIDs and addresses."""
    rng = random.Random(1)
    stacks = [(rank % SERVICES, walk(rng, rank % SERVICES)) for rank in range(DISTINCT_STACKS)]
    zipf = list(itertools.accumulate(1 / (rank + 1) for rank in range(DISTINCT_STACKS)))
    for index in range(FILES):
        start, hour = MIDNIGHT + 10 * index, index // 360
        samples = []
        for service, stack in rng.choices(stacks, cum_weights=zipf, k=SAMPLES_PER_FILE):
            names = dict.fromkeys(["service_name", "comm", "thread_name"], f"service-{service}")
            samples.append((stack, 1, {"host": "a", "pid": 100 * hour + service + 1, **names}))
        if not stored_path(store, start).exists():
            data = profile_bytes(samples, start=start, load=0x550000000000 + (hour << 32))
            stored_path(store, start).write_bytes(data)


def measure(*command, cwd):
    """CPU seconds and peak MiB, through time(1), as a fork of Python would start out large."""
    with tempfile.NamedTemporaryFile("r") as figures:
        timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", figures.name, *command]
        subprocess.run(timed, cwd=cwd, check=True, stdout=subprocess.DEVNULL)
        user, system, peak = map(float, figures.read().split())
    return user + system, peak / 1024


def compare_merging(store):
    files = sorted(os.listdir(store / "v1"))
    go_pprof = subprocess.check_output(["go", "tool", "-n", "pprof"], text=True).strip()
    met = True
    for format, flag in ("top", "-top"), ("pprof", "-proto"):
        ours = PROFD, "report", "-f", format
        tenths = [
            measure(*ours, *files[i : i + FILES // 10], cwd=store / "v1")[0]
            for i in range(0, FILES, FILES // 10)
        ]
        seconds, memory = measure(*ours, *files, cwd=store / "v1")
        their_seconds, their_memory = measure(
            go_pprof, "-symbolize=none", flag, *files, cwd=store / "v1"
        )
        growth = seconds / statistics.mean(tenths)
        print(
            f"{format}: profd {seconds:.1f} s, {memory:.0f} MiB; "
            f"go tool pprof {their_seconds:.1f} s, {their_memory:.0f} MiB; "
            f"{their_seconds / seconds:.1f} times as fast in {memory / their_memory:.1%} of the "
            f"memory; ten times the files take {growth:.1f} times as long",
            flush=True,
        )
        met &= their_seconds >= 5 * seconds and memory <= their_memory / 4 and growth <= 10
    return met


def time_zooming(directory):
    rng, stacks, nodes = random.Random(2), [], set()
    while len(nodes) < GRAPH_NODES:
        stacks.append(walk(rng, rng.randrange(SERVICES)))
        nodes.update(hash(tuple(stacks[-1][: depth + 1])) for depth in range(len(stacks[-1])))
    profile = write_profile(directory / "large", [(stack, rng.randint(1, 9)) for stack in stacks])
    profd("report", profile, "-o", directory / "large.html")
    browser = Browser()
    try:
        browser.open((directory / "large.html").as_uri())
        browser.driver.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})

        def busy_milliseconds():
            browser.driver.execute_async_script(
                "requestAnimationFrame(() => setTimeout(arguments[0]))"
            )
            metrics = browser.driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
            return 1000 * next(m["value"] for m in metrics if m["name"] == "TaskDuration")

        def cost(script):
            before = busy_milliseconds()
            browser.run(script)
            return busy_milliseconds() - before

        zooms = []
        for depth in range(4, 24):
            zooms.append(cost(f"page.zoomTo(page.flame.rows[{depth}][0].frame)"))
            zooms.append(cost("page.zoomTo(page.view.root)"))
        search = cost("page.state.set({search: 'function_1'})")
        invert = cost("byId('invert').click()")
    finally:
        browser.driver.quit()
    print(
        f"{len(nodes)} nodes: a zoom takes {statistics.median(zooms):.0f} ms (at most "
        f"{max(zooms):.0f}), a search {search:.0f} ms, inverting {invert:.0f} ms"
    )
    return max(zooms) < 100


def main():
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(sys.argv[1] if len(sys.argv) > 1 else scratch).resolve()
        zooms_well = time_zooming(Path(scratch))
        make_day(store)
        sys.exit(0 if compare_merging(store) and zooms_well else "a target is missed")


if __name__ == "__main__":
    main()
