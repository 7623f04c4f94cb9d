"""Our tables equal those of go tool pprof."""

import random
import re
import subprocess

import pytest
from report_tables import assert_same_top, our_top, their_top

from support.made_up import write_profile
from support.pprof import read_profile
from support.profd import ROOT, profd

COUNTS = "--type", "samples"
THEIR_COUNTS = "-sample_index=samples"


@pytest.fixture(scope="module")
def go_profiles(tmp_path_factory):
    directory = tmp_path_factory.mktemp("go")
    source = ROOT / "tests/e2e/programs/self_profiling.go"
    subprocess.run(["go", "build", "-o", directory / "program", source], check=True)
    for run in "12":
        subprocess.run(["./program", f"cpu{run}", f"heap{run}"], cwd=directory, check=True)
    return directory


def test_the_table_of_go_profiles(go_profiles):
    files = go_profiles / "cpu1", go_profiles / "cpu2"
    assert_same_top(our_top(*COUNTS, *files), their_top(THEIR_COUNTS, *files), counts=True)
    assert_same_top(our_top(files[0]), their_top(files[0]), counts=False)


def test_other_sample_types_and_the_profiles_own_default(go_profiles):
    heap = go_profiles / "heap1"
    assert profd("report", heap).stdout.startswith("alloc_space: ")
    assert_same_top(our_top(heap), their_top(heap), counts=False)
    theirs = their_top("-sample_index=alloc_objects", heap)
    assert_same_top(our_top("--type", "alloc_objects", heap), theirs, counts=True)


def test_a_difference_of_go_profiles(go_profiles, tmp_path):
    base, shown = go_profiles / "cpu1", go_profiles / "cpu2"
    theirs = their_top(THEIR_COUNTS, "-diff_base", base, shown)
    assert_same_top(our_top(*COUNTS, shown, "--base", base), theirs, counts=True)
    # Written as pprof, it is still that difference, to both readers.
    saved = tmp_path / "difference.pb.gz"
    profd("report", shown, "--base", base, "-o", saved)
    assert_same_top(our_top(*COUNTS, saved), theirs, counts=True)
    assert_same_top(our_top(*COUNTS, saved), their_top(THEIR_COUNTS, saved), counts=True)


@pytest.mark.sanitized
def test_random_recursive_and_inlined_stacks(tmp_path):
    rng = random.Random(1)
    frames = [f"f{i}" for i in range(12)] + [("f1", "inlined"), ("f2", "f3", "f2")]

    def samples():
        return [(rng.choices(frames, k=rng.randint(1, 9)), rng.randint(1, 50)) for _ in range(300)]

    a, b, base = (write_profile(tmp_path / name, samples()) for name in ("a", "b", "base"))
    theirs = their_top(THEIR_COUNTS, "-diff_base", base, a, b)
    assert_same_top(our_top(*COUNTS, a, b, "--base", base), theirs, counts=True)
    theirs = their_top(THEIR_COUNTS, "-relative_percentages", "-focus=inl|f7", a)
    assert_same_top(our_top(*COUNTS, a, "--focus", "inl|f7"), theirs, counts=True)


@pytest.mark.sanitized
def test_merging_undoes_address_randomization(tmp_path):
    samples = [(["main", 0x1A2B], 3, {"pid": 7})]
    a = write_profile(tmp_path / "a", samples, load=0x55550000000)
    b = write_profile(tmp_path / "b", samples, load=0x7F110000000, start=1_700_000_010)
    profd("report", a, b, "-o", tmp_path / "merged.pb.gz")
    merged = read_profile(tmp_path / "merged.pb.gz")
    (sample,) = merged.samples
    assert (sample.values[0], sample.labels, sample.frames[0].offset) == (6, {"pid": 7}, 0x1A2B)
    assert merged.duration == 20 * 10**9
    assert our_top(*COUNTS, a, b)["app+0x1a2b"][0] == "6"


def test_our_own_recordings(compiled, tmp_path):
    program = compiled("two_callers.c", "-g")
    base, shown = tmp_path / "base", tmp_path / "shown"
    for path, rounds in (base, 30), (shown, 90):
        profd("record", "-F", 997, "-o", path, "--", program, "spinner", rounds)

    # pprof gathers in one row a file's frames without lines, and functions that share a name, such
    # as the kernel's memset and the loader's. We give each its own.
    unnamed = r"\+0x[0-9a-f]+$|^0x|^<unknown>$|^\[(?!truncated)"
    shared = {name.split(" [")[0] for name in our_top(*COUNTS, base, shown) if " [" in name}

    def named(table):
        rows = ((name.split(" [")[0], row) for name, row in table.items())
        return {name: row for name, row in rows if not (re.search(unnamed, name) or name in shared)}

    assert_same_top(named(our_top(*COUNTS, shown)), named(their_top(THEIR_COUNTS, shown)), True)
    ours = our_top(*COUNTS, shown, "--base", base)
    assert_same_top(named(ours), named(their_top(THEIR_COUNTS, "-diff_base", base, shown)), True)
    assert {"spin", "often", "seldom", "main"} <= ours.keys()
