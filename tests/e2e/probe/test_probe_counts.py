"""`record --probe` against programs that know their own calls and times."""

import collections
import itertools
import re
import shutil
import subprocess

import pytest

from support.probes import compare_counts, list_sites, record, true_counts
from support.profd import ROOT, profd

PROGRAMS = ROOT / "tests/e2e/programs"
QUICK_BUILDS = [("gcc", "-O2", "-fomit-frame-pointer"), ("clang", "-O2", "-fomit-frame-pointer")]
BUILDS = [
    pytest.param(*build, marks=[] if build in QUICK_BUILDS else pytest.mark.slow)
    for build in itertools.product(
        ["gcc", "clang"],
        ["-O0", "-O1", "-O2", "-O3"],
        ["-fomit-frame-pointer", "-fno-omit-frame-pointer"],
    )
]


@pytest.fixture
def probe(tmp_path):
    def run(binary, function, *arguments):
        flags = ["--probe", f"{binary}:{function}"]
        return record(*flags, "--", binary, *arguments, directory=tmp_path)

    return run


@pytest.fixture
def timed(compiled):
    return compiled("timed_calls.cc", "-g")


def histogram(summary):
    return [int(count) for count in re.findall(r"^ *\S+ \.\. +\S+ +(\d+)", summary, re.M)]


@pytest.mark.parametrize(("compiler", "level", "frames"), BUILDS)
def test_a_call_site_is_counted_exactly_or_marked(compiled, tmp_path, compiler, level, frames):
    truth = true_counts(compiled("known_calls.c", "-DTALLY"))
    binary = compiled("known_calls.c", "-g", level, frames, compiler=compiler)
    sites = [
        site
        for function, counts in truth.items()
        for site in compare_counts(binary, function, counts, tmp_path)
    ]
    assert [site for site in sites if site.counted != site.made and not site.reasons] == []
    # Marking everything would satisfy that.
    assert sum(not site.reasons for site in sites) >= len(sites) * (1 if level == "-O0" else 0.7)


@pytest.mark.sanitized
@pytest.mark.parametrize("mode", ["", ":entry", ":return"])
def test_each_stack_runs_from_the_copy_to_the_start(compiled, probe, mode):
    truth = true_counts(compiled("known_calls.c", "-DTALLY"))["choosing"]
    profile, _ = probe(compiled("known_calls.c", "-g", compiler="gcc"), f"choosing{mode}")
    assert profile.sample_types == [("calls", "count"), ("duration", "nanoseconds")]
    for line, calls in truth.items():
        assert profile.total(where=lambda s, line=line: s.frames[1].line == line) == calls
    for sample in profile.samples:
        assert (sample.names[0], sample.names[2], sample.names[-1]) == (
            "choosing",
            "main",
            "_start",
        )
        assert (sample.values[1] > 0) == (not mode)


def test_an_approximate_site_says_so_in_the_summary_and_the_profile(compiled, probe):
    binary = compiled("known_calls.c", "-g", compiler="clang")
    marked = [site for site in list_sites(binary, "straight") if site["approximate"]]
    profile, result = probe(binary, "straight")
    assert len(re.findall(r": approximate \(", result.stderr)) == len(marked) > 0
    assert sum(text.startswith("approximate: ") for text in profile.comments) == len(marked)


@pytest.mark.sanitized
def test_threads_pair_entries_with_their_own_exits(timed, probe):
    profile, result = probe(timed, "app::Timer::nap", "threads")
    fast, slow = map(int, result.stdout.split())
    for instance, measured, least in [("<long>", fast, 50e6), ("<int>", slow, 150e6)]:
        samples = [sample for sample in profile.samples if instance in sample.names[0]]
        assert sum(sample.values[0] for sample in samples) == 5
        assert least <= sum(sample.values[1] for sample in samples) <= measured
    assert sum(histogram(result.stderr)) == 10


def test_recursion_pairs_entries_with_their_own_exits(timed, probe):
    profile, result = probe(timed, "app::step", "recursion")
    samples = sorted(profile.samples, key=lambda sample: -len(sample.frames))
    assert [sample.values[0] for sample in samples] == [1] * 6
    # Each level sleeps for 5 ms on top of the one below.
    times = [0, *(sample.values[1] for sample in samples)]
    assert all(outer - inner >= 5e6 for inner, outer in itertools.pairwise(times))
    assert sum(times) <= int(result.stdout)


def test_a_tail_call_is_timed_to_its_end_and_other_callers_are_not(timed, probe):
    profile, result = probe(timed, "ends_in_tail_call", "tail")
    assert profile.total() == 1
    assert 51e6 <= profile.total("duration") <= int(result.stdout)


def test_exceptions_pass_through_a_probed_function(timed, probe):
    profile, result = probe(timed, "fail_if", "exceptions")
    assert profile.total() == 100
    assert "25 did not return" in result.stderr
    assert probe(timed, "fail_if:return", "exceptions")[0].total() == 75


def test_children_are_counted_from_their_first_call(timed, probe):
    profile, _ = probe(timed, "hot", "children")
    assert profile.total() == 40
    assert len({sample.labels["pid"] for sample in profile.samples}) == 4


def test_past_the_rate_limit_sites_stay_exact_and_stacks_are_estimated(timed, probe):
    profile, result = probe(timed, "hot:entry", "hot", 200_000)
    assert profile.total() == 200_000
    assert "estimated by stack" in result.stderr
    assert profile.share(lambda s: "call_hot<3>" in s.names[1]) == pytest.approx(0.75, abs=0.05)


@pytest.mark.parametrize("function", ["scaled", "guarded"])
def test_calls_of_clones_and_split_functions_add_up(compiled, probe, function):
    assert probe(compiled("cloned_calls.c", "-g", "-O3"), function)[0].total() == 300


def test_goroutines_are_unharmed_and_paired_while_their_stacks_move(probe, tmp_path):
    binary = tmp_path / "growing"
    subprocess.run(["go", "build", "-o", binary, PROGRAMS / "growing_stacks.go"], check=True)
    profile, result = probe(binary, "main.descend")
    assert profile.total() == sum(histogram(result.stderr)) == 400


def test_rust_functions_go_by_their_demangled_names(probe, tmp_path):
    binary = tmp_path / "generic"
    subprocess.run(["rustc", "-gO", "-o", binary, PROGRAMS / "generic_calls.rs"], check=True)
    assert probe(binary, "generic_calls::store::keep")[0].total() == 11


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_calls_that_the_control_flow_hides_are_exact_or_marked(compiled, compiler, tmp_path):
    binary = compiled("hard_calls.cc", "-g", compiler=compiler)
    profile, _ = record("--probe", f"{binary}:check:entry", "--", binary, directory=tmp_path)
    assert profile.total() == 200 or any(site["reasons"] for site in list_sites(binary, "check"))
    assert [site["reasons"] for site in list_sites(binary, "even")] == [["recursion"]]


def test_several_functions_are_told_apart(timed, tmp_path):
    # A copy, since a probe in the host's library would stop every process that sleeps.
    libc = shutil.copy(
        re.search(r"/\S+/libc\.so\.6", subprocess.getoutput(f"ldd {timed}"))[0], tmp_path
    )
    specs = [f"{timed}:app::step", f"{libc}:usleep", f"{timed}:descend:entry", f"{timed}:hot"]
    flags = [word for spec in specs for word in ["--probe", spec]]
    command = ["env", f"LD_LIBRARY_PATH={tmp_path}", timed, "recursion"]
    profile, result = record(*flags, "--", *command, directory=tmp_path)
    assert re.findall(r"(\d+) calls of (\S+)", result.stderr) == [
        ("6", "app::step"),
        ("6", "usleep"),
        ("6", "descend"),
        ("0", "hot"),
    ]
    assert sum(histogram(result.stderr)) == 12
    times = collections.Counter()
    for sample in profile.samples:
        name = sample.labels["probe"]
        assert name in sample.names[0]
        assert sample.labels["site"].startswith(f"{name}: ")
        assert (sample.values[0], sample.names[-1]) == (1, "_start")
        times[name] += sample.values[1]
    assert 6 * 5e6 <= times["usleep"] < times["app::step"] <= int(result.stdout)
    assert times["app::step"] >= 21 * 5e6
    assert times["descend"] == 0


def test_namesakes_in_two_files_go_by_their_files(timed, tmp_path):
    copy = shutil.copy(timed, tmp_path)
    flags = ["--probe", f"{timed}:descend", "--probe", f"{copy}:descend"]
    profile, result = record(*flags, "--", copy, "recursion", directory=tmp_path)
    assert {sample.labels["probe"] for sample in profile.samples} == {f"{copy}:descend"}
    assert f"0 calls of {timed}:descend" in result.stderr


def test_probes_of_the_same_code_or_too_many_are_refused(timed, tmp_path):
    output = ["-o", tmp_path / "never.pb.gz"]
    flags = ["--probe", f"{timed}:app::Timer::nap", "--probe", f"{timed}:app::Timer<int>::nap"]
    assert "the same code" in profd("record", *output, *flags, "--", "true", status=1).stderr
    result = profd("record", *output, *["--probe", "a:f"] * 17, "--", "true", status=2)
    assert "at most 16 times" in result.stderr
