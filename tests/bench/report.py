"""Merging a day of profiles beside go tool pprof, and zooming a graph of 100,000 nodes.

Usage: /usr/bin/python3 tests/bench/report.py
"""

import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from support.browser import Browser  # noqa: E402
from support.made_up import write_profile  # noqa: E402
from support.names import GO_TOOLCHAINS, go_program
from support.profd import PROFD, profd  # noqa: E402

FILES = 8640
SERVICES = 12
GRAPH_NODES = 100_000


def walk(rng, service):
    """A stack through a call graph in which a few callees are much hotter than the rest."""
    stack, function = ["_start", "__libc_start_main", "main"], service
    for _ in range(rng.randint(8, 36)):
        function = (function * 31 + int(rng.expovariate(1.6)) + 1) % 5000
        stack.append(f"{'k:' * (len(stack) > 33)}module_{function % 90}::function_{function}")
    return stack


def make_day(directory):
    subprocess.run([PROFD.parent / "tests/bench/report_day", str(FILES)], cwd=directory, check=True)


def measure(*command, cwd):
    """CPU seconds and peak MiB, through time(1), as a fork of Python would start out large."""
    with tempfile.NamedTemporaryFile("r") as figures:
        timed = ["/usr/bin/time", "-f", "%U %S %M", "-o", figures.name, *command]
        subprocess.run(timed, cwd=cwd, check=True, stdout=subprocess.DEVNULL)
        user, system, peak = map(float, figures.read().split())
    return user + system, peak / 1024


def compare_merging(directory):
    files = sorted(path.name for path in directory.glob("*.pb.gz"))
    # The newest, as Debian's is many times slower.
    go = go_program(GO_TOOLCHAINS[-1])
    go_pprof = subprocess.check_output([go, "tool", "-n", "pprof"], text=True).strip()
    # Writing the merged profile is the least that pprof can be asked for.
    peer = go_pprof, "-symbolize=none", "-proto"
    their_seconds, their_memory = measure(*peer, *files, cwd=directory)
    print(f"go tool pprof: {their_seconds:.1f} s, {their_memory:.0f} MiB", flush=True)
    met = True
    for format in "top", "pprof":
        ours = PROFD, "report", "-f", format
        parts = [files[i : i + FILES // 10] for i in range(0, FILES, FILES // 10)]
        tenth = statistics.mean(measure(*ours, *part, cwd=directory)[0] for part in parts)
        seconds, memory = measure(*ours, *files, cwd=directory)
        print(
            f"--format {format}: {seconds:.1f} s, {memory:.0f} MiB: "
            f"{their_seconds / seconds:.1f} times as fast in {memory / their_memory:.1%} of the "
            f"memory; ten times the files take {seconds / tenth:.1f} times as long",
            flush=True,
        )
        met &= their_seconds >= 5 * seconds and memory <= their_memory / 4 and seconds <= 10 * tenth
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
        make_day(Path(scratch))
        results = compare_merging(Path(scratch)), time_zooming(Path(scratch))
    sys.exit(0 if all(results) else "a target is missed")


if __name__ == "__main__":
    main()
