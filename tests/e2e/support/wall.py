"""Sums over a profile of waits or of wall time."""

from collections import Counter

WOKEN_BY = "[woken by]"


def waiter(sample):
    """The names of the waiting thread's frames, leaf first."""
    return sample.names[sample.names.index(WOKEN_BY) + 1 :] if waker(sample) else sample.names


def waker(sample):
    return sample.names[: sample.names.index(WOKEN_BY)] if WOKEN_BY in sample.names else []


def time_in(profile, function=None, state=None, woken_by=None):
    return sum(
        sample.values[1]
        for sample in profile.samples
        if function in (None, *waiter(sample))
        and state in (None, sample.labels.get("state"))
        and woken_by in (None, *waker(sample))
    )


def time_by(profile, label):
    times = Counter()
    for sample in profile.samples:
        times[sample.labels.get(label)] += sample.values[1]
    return times
