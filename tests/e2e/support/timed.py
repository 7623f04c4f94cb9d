"""Made-up profiles that have times."""

import random
import subprocess

from support.made_up import PERIOD, write_profile
from support.profd import PROFD

MS = 1_000_000
PID = 100


def thread(tid, name="worker", pid=PID):
    return {"pid": pid, "tid": tid, "comm": "app", "thread_name": name}


def task(name):
    return {"pid": PID, "comm": "app", "task": name}


def runs(labels, stack, start, end):
    """A timer's samples between two times in milliseconds."""
    labels = {**labels, "state": "running"}
    return [(stack, labels, time, 0, PERIOD) for time in range(start * MS, end * MS, PERIOD)]


def waits(labels, stack, start, end, state="sleeping"):
    length = int((end - start) * MS)
    return [(stack, {**labels, "state": state}, int(start * MS), length, length)]


def write_timed(path, moments, kind="wall", **options):
    """A moment is (frames from the root, labels, time, span, value). Span -1 means no time."""
    samples, lines = {}, []
    for stack, labels, *numbers in moments:
        sample = samples.setdefault((tuple(stack), tuple(labels.items())), len(samples))
        lines.append(" ".join(map(str, [sample, labels.get("tid", 0), *numbers])) + "\n")
    write_profile(path, [(stack, 1, dict(labels)) for stack, labels in samples], **options)
    command = [PROFD.parent / "tests/tools/add_moments", path, kind]
    path.write_bytes(subprocess.check_output(command, input="".join(lines).encode()))
    return path


def busy_threads(thread_count, moment_count, seconds, depth=20, stacks_each=20, seed=1):
    """Threads that take turns at running and waiting, each in some of 2,000 stacks."""
    rng = random.Random(seed)
    stacks = [
        ["main", *(f"step_{level}_{int(rng.expovariate(1))}" for level in range(depth))]
        for _ in range(2000)
    ]
    slot = seconds * 1000 * MS * thread_count // moment_count
    moments = []
    for tid in range(PID, PID + thread_count):
        own = rng.sample(stacks, stacks_each)
        labels = {s: {**thread(tid), "state": s} for s in ("running", "runnable", "sleeping")}
        for start in range(0, moment_count // thread_count * slot, slot):
            state, length = rng.choice(list(labels)), rng.randint(slot // 2, slot * 9 // 10)
            span, value = (0, min(PERIOD, slot)) if state == "running" else (length, length)
            moments.append((rng.choice(own), labels[state], start, span, value))
    return moments
