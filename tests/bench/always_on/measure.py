"""Watches profilers beside a workload, and prints what they cost and deliver."""

import math
import random
import statistics
import time

from support.cost import Cost, bpf_statistics, profiler_seconds


def watch(profilers, workload_seconds, seconds):
    """Gives a Cost and two marks for each profiler."""

    def now():
        worked = workload_seconds()
        return [(worked, *profiler_seconds(profiler.pid)) for profiler in profilers]

    with bpf_statistics():
        first, before = [profiler.mark() for profiler in profilers], now()
        memory, start = [0] * len(profilers), time.monotonic()
        # An odd step meets every phase of a profiler's interval.
        while (left := start + seconds - time.monotonic()) > 0:
            time.sleep(min(left, max(0.37, seconds / 97)))
            memory = [max(most, p.memory()) for most, p in zip(memory, profilers, strict=True)]
        after, last = now(), [profiler.mark() for profiler in profilers]
    costs = map(Cost.between, before, after, memory)
    return list(zip(costs, first, last, strict=True))


def slowdowns(profilers, workload, seconds):
    """Times rounds of work with each profiler alone and with none, in turns. Gives for each
    profiler the mean slowdown and the half-width of its 95% confidence interval."""
    ratios = {profiler: [] for profiler in profilers}
    for profiler in profilers:
        profiler.set_running(False)
    end = time.monotonic() + seconds
    while time.monotonic() < end or len(ratios[profilers[0]]) < 5:
        times = {}
        for profiler in random.sample([None, *profilers], len(profilers) + 1):
            if profiler:
                profiler.set_running(True)
            times[profiler] = workload.time_round()
            if profiler:
                profiler.set_running(False)
        for profiler in profilers:
            ratios[profiler].append(math.log(times[profiler] / times[None]))
    for profiler in profilers:
        profiler.set_running(True)
    return [(math.expm1(statistics.mean(r)), margin(r)) for r in ratios.values()]


def margin(values):
    # Student's t, to within 3% from five values on.
    factor = 1.96 + 3 / (len(values) - 1)
    return factor * statistics.stdev(values) / math.sqrt(len(values))


def describe(output, seconds):
    lost = "an unknown number" if output.lost is None else output.lost
    return (
        f"{output.samples} samples, {output.whole / max(output.samples, 1):.2%} whole, "
        f"{lost} lost, {output.written / seconds / 1024:.1f} KiB/s written"
    )
