"""Reads exports, and profd's own report, into one form: from each stack to its value."""

from collections import Counter

from support.profd import profd


def reported(*arguments):
    rows = (
        line.rsplit(" ", 1)
        for line in profd("report", "-f", "folded", *arguments).stdout.splitlines()
    )
    return {stack: int(value) for stack, value in rows}


def speedscope_stacks(export, profile):
    names = [frame["name"] for frame in export["shared"]["frames"]]
    return [
        (";".join(names[frame] for frame in stack), weight)
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True)
    ]


def added_up(pairs):
    sums = Counter()
    for stack, value in pairs:
        sums[stack] += value
    return sums


def sample_weight(export):
    return export["meta"]["extra"][0]["entries"][0]["value"]


def firefox_samples(export, thread):
    """A thread's times in milliseconds, each with its stack."""
    shared, stacks = export["shared"], []
    for frame, prefix in zip(
        shared["stackTable"]["frame"], shared["stackTable"]["prefix"], strict=True
    ):
        name = shared["stringArray"][
            shared["funcTable"]["name"][shared["frameTable"]["func"][frame]]
        ]
        stacks.append(name if prefix is None else f"{stacks[prefix]};{name}")
    samples = zip(thread["samples"]["time"], thread["samples"]["stack"], strict=True)
    return [(time, stacks[stack]) for time, stack in samples if stack is not None]


def assert_within_resolution(counts, expected, weight, threads):
    """The total is within half a sample, and each stack within one for each thread."""
    assert expected
    assert abs(sum(counts.values()) * weight - sum(expected.values())) <= weight / 2
    for stack in counts.keys() | expected.keys():
        assert abs(counts.get(stack, 0) * weight - expected[stack]) < weight * threads, stack
