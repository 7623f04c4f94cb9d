"""Go stacks, which frame pointers alone would get wrong or cut short."""

import pytest

from support.go_stacks import CALLBACK_SOURCES, CALLBACKS, check_callbacks
from support.names import PROGRAMS, go_build, record_program, user_names
from support.recording import record

ROOTS = {"runtime.goexit", "runtime.mcall", "runtime.mstart", "runtime.newstack", "runtime.rt0_go"}
MAIN = ["main.main", "runtime.main", "runtime.goexit"]


@pytest.fixture(scope="module")
def program(go, tmp_path_factory):
    output = tmp_path_factory.mktemp("go") / "work"
    return go_build([PROGRAMS / "go_work.go"], output, "-ldflags=-s -w", go=go)


def stacks_through(profile, *names):
    """Each stack that holds one of these names, from there on, once for each sample."""
    found = []
    for sample in profile.samples:
        stack = user_names(sample)
        position = next((i for i, name in enumerate(stack) if name in names), None)
        found += [stack[position:]] * sample.values[0] if position is not None else []
    assert len(found) >= 10, f"only {len(found)} samples in {names}"
    return found


def assert_nearly_all(stacks, predicate):
    """Only a stack that says it is truncated may fail the predicate, and few may."""
    failing = [stack for stack in stacks if not predicate(stack)]
    assert all(stack[-1] == "[truncated]" for stack in failing), failing[:3]
    assert len(failing) <= 2 + len(stacks) // 20, failing[:3]


@pytest.mark.sanitized
def test_caller_of_a_frameless_leaf_is_not_skipped(program, tmp_path):
    profile, _ = record_program(tmp_path, program, "leaf")
    expected = ["main.mixed", "main.frameless", "main.callsLeaf", *MAIN]
    assert_nearly_all(stacks_through(profile, "main.mixed"), lambda stack: stack == expected)


def test_deep_goroutine_has_every_frame(program, tmp_path):
    profile, _ = record_program(tmp_path, program, "deep")
    expected = ["main.callsLeaf", *["main.descends"] * 1501]
    assert_nearly_all(
        stacks_through(profile, "main.callsLeaf"),
        lambda stack: stack[:1502] == expected and stack[-3:] == MAIN and len(stack) == 1506,
    )


def test_stacks_go_on_across_the_runtimes_own(program, tmp_path):
    profile, _ = record_program(tmp_path, program, "clock", "garbage", "growth", "scheduler")
    clock = stacks_through(profile, "time.now")
    assert_nearly_all(clock, lambda stack: "time.Now" in stack and stack[-1] == "runtime.goexit")
    collector = stacks_through(profile, "runtime.gcBgMarkWorker.func2")
    expected = ["runtime.systemstack", "runtime.gcBgMarkWorker"]
    assert_nearly_all(collector, lambda stack: stack[1:3] == expected)
    growth = stacks_through(profile, "runtime.copystack")
    assert sum("main.needsRoom" in stack for stack in growth) > len(growth) / 2
    assert_nearly_all(stacks_through(profile, "runtime.schedule"), lambda stack: stack[-1] in ROOTS)
    assert profile.share(lambda sample: sample.truncated) < 0.05


def test_c_code_sits_on_its_go_callers(go, tmp_path):
    sources = [PROGRAMS / "go_work.go", PROGRAMS / "go_cgo.go"]
    program = go_build(sources, tmp_path / "work", "-buildmode=pie", go=go, CGO_ENABLED="1")
    profile, _ = record_program(tmp_path, program, "call C")
    assert_nearly_all(
        stacks_through(profile, "written_in_c"),
        lambda stack: stack[-4:] == ["main.callsC", *MAIN] and "runtime.cgocall" in stack,
    )


@pytest.fixture(scope="module")
def calls_back(go, tmp_path_factory):
    output = tmp_path_factory.mktemp("go") / "calls_back"
    return go_build(CALLBACK_SOURCES, output, go=go, CGO_ENABLED="1")


@pytest.mark.parametrize("kind", CALLBACKS)
def test_a_callback_sits_on_its_c_and_go_callers(calls_back, tmp_path, kind):
    # Little of a signal's time is spent in its handler.
    work = [kind] * (5 if kind == "signal" else 1)
    check_callbacks(record(tmp_path, calls_back, *work, frequency=2999), kind)
