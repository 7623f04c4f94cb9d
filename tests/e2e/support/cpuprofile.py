"""Reads what `node --cpu-prof` writes of the TypeScript compiler."""

import json
import threading
import time
from bisect import bisect
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import accumulate, pairwise
from pathlib import Path


@contextmanager
def watching_cpu_time(pid_file):
    """Gives a list that fills with pairs: a monotonic time and the main thread's CPU time."""
    readings, has_ended = [], threading.Event()

    def watch():
        while not has_ended.wait(0.01):
            with suppress(OSError, ValueError):
                used = Path(f"/proc/{int(pid_file.read_text())}/schedstat").read_text()
                readings.append((time.monotonic(), int(used.partition(" ")[0])))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        try:
            yield readings
        finally:
            has_ended.set()


def cpu_time_at(readings, moment):
    after = min(max(bisect(readings, (moment,)), 1), len(readings) - 1)
    (start, first), (end, last) = readings[after - 1 : after + 1]
    return first + (last - first) * (moment - start) / (end - start)


def stacks_of_cpu_profile(path, readings):
    """The functions of the compiler, by name and first line, in each sample that has any. V8
    samples by the clock, also while it waits for a CPU, so each weighs the CPU time before it."""
    profile = json.loads(path.read_text())
    nodes = {node["id"]: node for node in profile["nodes"]}
    parents = {child: node["id"] for node in nodes.values() for child in node.get("children", [])}
    moments = accumulate(profile["timeDeltas"], initial=profile["startTime"])
    used = [cpu_time_at(readings, moment / 1e6) for moment in moments]
    for at, (before, after) in zip(profile["samples"], pairwise(used), strict=True):
        names = []
        while at:
            frame = nodes[at]["callFrame"]
            if frame["url"].endswith("tsc.js"):
                names.append((frame["functionName"] or "(anonymous)", frame["lineNumber"] + 1))
            at = parents.get(at)
        if names:
            yield names, after - before
