"""No wrong frame at any instruction of the code that HotSpot generates.

The program fills each new frame's unused words with a return address into decoy(), as earlier calls
do by chance.
"""

import platform

import pytest

from support.java import PROGRAMS, is_named, record_running

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86's trap flag")

SOURCE = (PROGRAMS / "SingleSteps.java").read_text().splitlines()
SCENES = "exceptions calls helpers surprises handles outdated safepoint".split()
C1 = ["-XX:TieredStopAtLevel=1"]
C2 = ["-XX:-TieredCompilation", "-XX:CompileThreshold=1000"]
MODES = {"c2": C2}
SLOW_MODES = {
    "c1": C1,
    "interpreter": ["-Xint"],
    "c1_profiling": ["-XX:TieredStopAtLevel=3"],
    "frame_pointers": [*C2, "-XX:+PreserveFramePointer"],
    "c1_zgc": [*C1, "-XX:+UseZGC"],
    "c2_zgc": [*C2, "-XX:+UseZGC"],
}


@pytest.fixture(
    scope="module", params=[*MODES, *(pytest.param(m, marks=pytest.mark.slow) for m in SLOW_MODES)]
)
def steps(java, request, tmp_path_factory):
    """A sample for each step that got one, by the step's number."""
    flags = ["-Xbatch", "-XX:-Inline", *(MODES | SLOW_MODES)[request.param]]
    flags += ["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,*::slow*"]
    profile, _ = record_running(
        tmp_path_factory.mktemp("steps"),
        [*java, *flags],
        "demo.SingleSteps",
        *SCENES,
        frequency=10000,
    )
    by_name = {sample.labels["thread_name"]: sample for sample in profile.samples}
    found = {int(name[5:]): sample for name, sample in by_name.items() if name.startswith("step ")}
    assert len(found) >= 500, profile.comments
    return found


def own_frames(sample):
    """The program's methods as (short name, line), leaf first."""
    frames = (frame for frame in sample.frames if frame.name.startswith("demo."))
    return [(f.name.rpartition(".")[2], f.line) for f in frames if "$$Lambda" not in f.name]


def test_no_step_shows_a_call_that_the_source_lacks(steps):
    for sample in filter(is_named, steps.values()):
        frames = own_frames(sample)
        assert "demo.SingleSteps.decoy" not in sample.names, sample.names
        for (callee, _), (_, line) in zip(frames, frames[1:], strict=False):
            assert not line or f"{callee}(" in SOURCE[line - 1], frames


def test_one_instruction_adds_or_removes_one_method_at_most(steps):
    paths = {
        number: [name for name, _ in reversed(own_frames(sample))]
        for number, sample in steps.items()
        if is_named(sample) and not sample.truncated
    }
    for number, path in paths.items():
        assert "slowPlay" in path, steps[number].names
        shorter, longer = sorted([path, paths.get(number + 1, path)], key=len)
        assert shorter in (longer, longer[:-1]), (steps[number].names, steps[number + 1].names)


def test_most_steps_have_a_whole_stack(steps):
    assert sum(not sample.truncated for sample in steps.values()) >= 0.75 * len(steps)
