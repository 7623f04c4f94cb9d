"""Runs the daemon through process churn, reloads and outages, and checks that nothing builds up.

A reload that replaces the recorder would hide what builds up within one. So one recorder lasts for
the first two thirds of the time, and in the last third each round replaces it.
"""

import itertools
import math
import re
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, fields
from pathlib import Path

from support.cost import MIB, bpf_objects, memory_bytes
from support.daemon import BEARER, Daemon, Host
from support.procfs import family, open_files, read
from support.profd import PROFD
from support.receiver import HANG, Answer, Receiver, free_port

CHURN = Path(__file__).parents[1] / "programs/churn.py"
FREQUENCY = 199
PROTOCOLS = ["pyroscope", "parca", "otlp", "http"]
OUTAGES = [Answer(503), HANG, Answer(429, headers={"Retry-After": "1"}), Answer(401), "refuse"]
QUESTIONS = ["/healthz", "/", "/api/timeline?last=9000", "/debug/pprof/profile?seconds=1"]
# The caches are bounded, but still fill with the new programs, and heaps are never quite still.
MEMORY_SLACK = 2 * MIB
# Three for each third, however slow the host is, so that a median passes over a peak or a dip.
FEWEST_LATE_ROUNDS = 9


@dataclass
class Reading:
    """Of the daemon and its workers together."""

    heap: int  # anonymous memory: unlike PSS, it does not depend on other processes
    memory: int  # as the benchmarks count it
    descriptors: int  # less the files of profiled programs, which come and go
    mappings: int
    threads: int
    bpf_objects: int

    def __str__(self):
        return (
            f"heap {self.heap / MIB:.1f} MiB, all memory {self.memory / MIB:.1f} MiB, "
            f"{self.descriptors} descriptors, {self.mappings} mappings, {self.threads} threads, "
            f"{self.bpf_objects} BPF objects"
        )


def is_program(path):
    return path.startswith(("/memfd:", "/usr/")) or re.search(r"/(new\d+|daemon_load)", path)


def look_at(daemon):
    pids = family(daemon.pid)
    statuses = "".join(read(f"/proc/{pid}/status") for pid in pids)

    def total(field):
        return sum(map(int, re.findall(rf"^{field}:\s+(\d+)", statuses, re.M)))

    return Reading(
        heap=1024 * (total("RssAnon") + total("VmSwap")),
        memory=memory_bytes(daemon.pid),
        descriptors=sum(not is_program(path) for path in open_files(*pids)),
        mappings=read(f"/proc/{daemon.pid}/maps").count("\n"),
        threads=total("Threads"),
        bpf_objects=sum(len(bpf_objects(daemon.pid, kind)) for kind in ("map_id", "prog_id")),
    )


def play_round(daemon, receiver, number, replaces_recorder):
    """An outage, a request, a failed reload, a good one, and then the backlog's delivery."""
    outage = OUTAGES[number % len(OUTAGES)]
    if outage == "refuse":
        assert daemon.reload(upload=f"http://127.0.0.1:{free_port()}")
    else:
        receiver.decide = lambda _: outage
    if replaces_recorder:
        assert daemon.reload(off_cpu=True)
    daemon.wait_for_intervals(1)
    assert daemon.get(QUESTIONS[number // 2 % len(QUESTIONS)], BEARER).status == 200
    assert not daemon.reload(frequency="often")
    # A request that hangs already is for the reload to end. A later one would have to time out.
    receiver.decide = lambda _: None
    assert daemon.reload(
        frequency=FREQUENCY,
        upload=receiver.url,
        protocol=PROTOCOLS[number % len(PROTOCOLS)],
        listen=f"127.0.0.1:{'0' * (1 + number % 2)}",  # another spelling makes another endpoint
        off_cpu=False,
        label=f"round={number if replaces_recorder else 0}",
    )
    # A new recorder has all its workers only once it has named a profile.
    daemon.wait_for_intervals(1)
    daemon.wait_for(lambda: not daemon.metrics()["backlog_files"])


def count_delivered(receiver, delivered):
    """Adds to the samples of each profile, by its time. One that came twice counts once."""
    while receiver.requests:
        request = receiver.requests.pop(0)
        totals = Counter()
        for series in request.series if request.is_accepted else []:
            if series.profile.period_type[0] == "cpu":
                totals[series.profile.time] += series.profile.total()
        for moment, total in totals.items():
            delivered[moment] = max(delivered[moment], total)


def summary(readings, pick):
    return Reading(*(pick([getattr(r, f.name) for r in readings]) for f in fields(Reading)))


def take_reading(daemon):
    """Storing a profile takes descriptors and memory for a moment, so this is the least of many."""
    looks = []
    for _ in range(8):
        looks.append(look_at(daemon))
        time.sleep(0.02)
    return summary(looks, min)


def check_flat(title, readings, say):
    """Compares the last third of the readings with the middle one; the first is for warming up."""
    third = max(len(readings) // 3, 1)
    middle, late = readings[-2 * third : -third] or readings, readings[-third:]
    before, after = (summary(part, statistics.median_low) for part in (middle, late))
    say(f"{title}, before: {before}\n{title}, after:  {after}")
    # What is in use for a moment does not raise the floor; what leaks does.
    floor, usual = summary(late, min), summary(middle, max if third < 5 else statistics.median_low)
    for name in ("descriptors", "threads", "bpf_objects"):
        assert getattr(floor, name) <= getattr(usual, name) + (third < 5), f"{name} build up"
    # The sanitizers hold freed memory back.
    if not re.search(rb"__[at]san_init", PROFD.read_bytes()):
        assert after.heap <= before.heap + MEMORY_SLACK, "memory builds up"
        assert floor.mappings <= usual.mappings + 16, "mappings build up"


def check_nothing_is_lost(daemon, metrics, delivered, workload_seconds, say):
    losses = {
        name: value
        for name, value in metrics.items()
        if value and re.search("lost|expired|failures|set_aside|refused", name)
    }
    stored = of_workload = 0
    for profile in daemon.profiles():
        stored += profile.total()
        of_workload += profile.total(where=lambda s: not s.labels["comm"].startswith("profd"))
    kept, due = metrics['samples_total{profile="cpu"}'], workload_seconds * FREQUENCY
    say(
        f"samples: {stored} stored, {sum(delivered.values())} delivered; {of_workload} are of the "
        f"workload, whose CPU time calls for {due:.0f}; counted losses: {losses or 'none'}"
    )
    assert not losses
    assert kept <= stored == sum(delivered.values())
    # Sampling is random, and a process has no PID in the last moments of its exit.
    assert of_workload >= 0.9 * due - 5 * math.sqrt(due)


def soak(seconds, load, directory, say=print):
    """`load` is a build of daemon_load.c. Raises AssertionError for what is wrong."""
    round_seconds = min(seconds / 12, 5)
    readings, delivered = defaultdict(list), defaultdict(int)
    with Host() as host, Receiver().start() as receiver:
        interval = f"{round(round_seconds * 200)}ms"
        settings = {"frequency": FREQUENCY, "interval": interval, "label": "round=0"}
        daemon = Daemon(host, directory, upload=receiver.url, **settings)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        churn = host.spawn("/usr/bin/python3", "-B", CHURN, load, directory, **pipes)
        began = time.monotonic()
        for number in itertools.count():
            elapsed = time.monotonic() - began
            if elapsed >= seconds and len(readings[True]) >= FEWEST_LATE_ROUNDS:
                break
            is_late = elapsed >= seconds * 2 / 3
            play_round(daemon, receiver, number, is_late)
            count_delivered(receiver, delivered)
            time.sleep(max(began + elapsed + round_seconds - time.monotonic(), 0))
            readings[is_late].append(take_reading(daemon))
            if number % 24 == 23:
                say(f"{elapsed / 60:4.1f} min: {readings[is_late][-1]}")

        processes, workload_seconds = map(float, churn.communicate()[0].split())
        say(f"{number} rounds, {processes:.0f} processes and threads")
        # No deleted program may stay pinned.
        daemon.wait_for(lambda: not any("/new" in p for p in open_files(*family(daemon.pid))))
        daemon.wait_for(lambda: not daemon.metrics()["backlog_files"])
        metrics = daemon.metrics()
        daemon.stop()
        count_delivered(receiver, delivered)
        check_nothing_is_lost(daemon, metrics, delivered, workload_seconds, say)
    check_flat("one recorder", readings[False], say)
    check_flat("many recorders", readings[True], say)
