"""Virtual threads, whose outer frames lie frozen on the heap."""

import subprocess

import pytest

from support.java import PROGRAMS, is_named, java_home
from support.recording import from_frame, record, samples_in

DEPTHS = {"shallow": 20, "deep": 300, "locking": 90}
GAP, ENTRY = "[frozen frames]", "jdk.internal.vm.Continuation.enterSpecial"
MODES = {
    "default": [],
    "interpreter": ["-Xint"],
    "c1": ["-XX:TieredStopAtLevel=1"],
    "wide_references": ["-XX:+UseG1GC", "-XX:-UseCompressedOops"],
    "based_references": ["-XX:+UseParallelGC", "-XX:HeapBaseMinAddress=64g"],
    "zgc": ["-XX:+UseZGC", "-XX:+IgnoreUnrecognizedVMOptions", "-XX:+ZGenerational"],
}
CASES = [
    pytest.param((v, mode), id=f"{v}-{mode}", marks=[] if in_ci else pytest.mark.slow)
    for v in (21, 25)
    for mode in MODES
    for in_ci in [(v, mode) == (21, "default")]
]


@pytest.fixture(scope="module", params=CASES)
def profile(request, tmp_path_factory):
    (version, mode), directory = request.param, tmp_path_factory.mktemp("virtual")
    tools = java_home(version) / "bin"
    subprocess.run([tools / "javac", "-d", directory, PROGRAMS / "newer/Virtual.java"], check=True)
    flags = ["-Xmx256m", "-Xmn32m", "-Djdk.virtualThreadScheduler.parallelism=2", *MODES[mode]]
    return record(directory, tools / "java", *flags, "-cp", directory, "demo.Virtual", 2000)


def own_names(sample):
    names = (name.removeprefix("demo.Virtual.") for name in sample.names)
    return [name for name in names if name in DEPTHS or name.endswith("Bottom") or name == "serve"]


def check_whole(samples, least):
    """The brief threads run first, so profd is ready for the others."""
    whole = [sample for sample in samples if not sample.truncated]
    assert sum(s.values[0] for s in whole) >= least * sum(s.values[0] for s in samples)
    for sample in filter(is_named, whole):
        callers = from_frame(sample, ENTRY)
        assert callers[1] == "jdk.internal.vm.Continuation.run"
        assert callers[-2] == "start_thread"
        assert sample.names.count("jdk.internal.vm.Continuation.yield0") <= 1, sample.names


def test_a_thread_that_has_yielded_has_its_whole_stack_on_its_carriers(profile):
    samples = samples_in(profile, "demo.Virtual.spin", at_least=200)
    check_whole([sample for sample in samples if own_names(sample)], 0.95)


def test_a_thread_has_its_whole_stack_while_it_yields(profile):
    samples = samples_in(profile, "jdk.internal.vm.Continuation.doYield", at_least=10)
    check_whole([sample for sample in samples if own_names(sample)], 0.7)


def test_a_thread_that_thaws_or_has_thawed_whole_stands_on_its_carrier(profile):
    samples = samples_in(profile, ENTRY, at_least=200)
    ending_there = [s for s in samples if s.names[-2:] == [ENTRY, "[truncated]"]]
    assert sum(s.values[0] for s in ending_there) <= 0.01 * sum(s.values[0] for s in samples)


def test_frozen_frames_are_those_of_the_thread_at_that_moment(profile):
    kinds = set()
    for sample in profile.samples:
        names = own_names(sample)
        if sample.truncated or not names or not is_named(sample):
            continue
        *calls, root = names
        assert root == "serve", sample.names
        kind = calls[-1] if calls else None
        if calls and calls[0].endswith("Bottom"):
            assert calls == [f"{kind}Bottom", *[kind] * DEPTHS[kind]], sample.names
            kinds.add(kind)
        elif calls:
            assert calls == [kind] * min(len(calls), DEPTHS[kind]), sample.names
    assert kinds == set(DEPTHS)


def test_a_gap_is_shown_and_counted(profile):
    assert all(sample.truncated for sample in profile.samples if GAP in sample.names)
