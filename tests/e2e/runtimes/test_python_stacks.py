"""Known Python programs on real interpreters. One recording of each version serves all tests."""

import pytest
from python_stacks import (
    KNOWN,
    LINES,
    VERSIONS,
    bare_names,
    has_whole_python_stack,
    is_python,
    minor_of,
    python_frames,
)

from support.pythons import python_program
from support.recording import in_kernel, record

SCENES = "with_gil chain through_c generators coroutines threads unicode deep too_deep"
SCENES += " mutual mutual mutual long_function reused reused reused forked shares shares shares"
# By scene, the functions that lead to spin(), and the marks of their lines.
CHAINS = {
    "chain": "chain repeat __init__:init parse",
    "through_c": "through_c repeat sort <lambda>:sort key",
    "generators": "generators repeat consume relay numbers",
    "unicode": "unicode repeat größe_函数:größe",
    "deep": "deep " + "descend " * 501 + "repeat",
    "forked": "forked in_child repeat",
}


@pytest.fixture(scope="module", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def profile(version, tmp_path_factory):
    directory = tmp_path_factory.mktemp("python")
    return record(directory, python_program(version), KNOWN, 0.1, *SCENES.split())


def samples_of(profile, *functions):
    samples = [s for s in profile.samples if set(functions) <= set(bare_names(s))]
    assert sum(sample.values[0] for sample in samples) >= 15, functions
    return samples


def places(sample):
    return list(zip(bare_names(sample), (f.line for f in python_frames(sample)), strict=True))


def expected_places(chain):
    steps = [word.partition(":") for word in chain.split()]
    return [(name, LINES[mark or name]) for name, _, mark in steps]


@pytest.mark.parametrize("scene", CHAINS)
def test_call_chains_and_lines_are_exact(profile, scene):
    for sample in samples_of(profile, scene, "spin"):
        assert places(sample)[:-1] == expected_places(f"<module>:module {CHAINS[scene]}")
        assert {frame.file for frame in python_frames(sample)} == {str(KNOWN)}
        assert has_whole_python_stack(sample), sample.names


def test_the_innermost_frame_has_its_current_line(profile):
    spinning = [python_frames(sample)[-1] for sample in samples_of(profile, "spin")]
    assert {frame.start_line for frame in spinning} == {LINES["spin"] - 1}
    lines = {frame.line for frame in spinning}
    assert lines - {0, LINES["spin"] - 1} == {LINES["spin"], LINES["spin"] + 1}


def test_methods_have_qualified_names(profile, version):
    names = {python_frames(sample)[-2].name for sample in samples_of(profile, "parse", "spin")}
    assert names == {"Parser.parse" if minor_of(version) >= 11 else "parse"}


def test_c_frames_stand_between_the_python_ones(profile):
    for sample in samples_of(profile, "through_c", "spin"):
        names = [name.rpartition(".")[2] for name in sample.names]
        between = sample.frames[names.index("<lambda>") + 1 : names.index("sort")]
        assert len(between) >= 3 and not any(map(is_python, between)), names
        assert "Py_BytesMain" in names[names.index("<module>") :]


def test_a_coroutine_stands_on_its_event_loop(profile):
    for sample in samples_of(profile, "step", "spin"):
        assert places(sample)[:2] == expected_places("<module>:module coroutines")
        assert places(sample)[-3:-1] == expected_places("task step")
        assert bare_names(sample)[-6:-3] == ["run_forever", "_run_once", "_run"]


def test_each_thread_has_its_own_frames_with_or_without_the_gil(profile):
    start = ["_bootstrap", "_bootstrap_inner", "run"]
    compressing = [sample for sample in profile.samples if "deflate" in sample.names]
    assert sum(sample.values[0] for sample in compressing) >= 15
    for sample in compressing:
        assert bare_names(sample)[:3] == start
        assert places(sample)[3:] == expected_places("without_gil repeat squeeze")
        assert sample.names.index("deflate") < sample.names.index("squeeze")
    for sample in samples_of(profile, "_bootstrap", "spin"):
        assert bare_names(sample) == [*start, "with_gil", "repeat", "spin"]


def test_a_stack_past_the_limit_keeps_its_inner_frames_and_is_marked(profile):
    cut = [s for s in samples_of(profile, "descend", "spin") if "deep" not in s.names]
    assert cut
    for sample in cut:
        assert sample.truncated
        assert bare_names(sample)[-1000:] == ["descend"] * 998 + ["repeat", "spin"]


def test_recursion_fits_wherever_its_objects_lie(profile):
    for sample in samples_of(profile, "ping", "spin"):
        assert bare_names(sample)[4:] == ["alternate", *["ping", "pong"] * 400, "ping", "spin"]


def test_lines_hold_in_a_long_function(profile):
    for sample in samples_of(profile, "long", "spin"):
        assert places(sample)[2:4] == [("<module>", 1003), ("long", 1002)]


def test_a_reused_code_object_never_lends_its_name(profile):
    for name in ("first", "other"):
        for sample in samples_of(profile, f"calls_{name}", "spin"):
            frame = python_frames(sample)[-2]
            assert (frame.name, frame.file) == (name, f"{name}.py")


def test_shares_are_true(profile):
    total = profile.total(where=lambda sample: "shares" in sample.names)
    for name, share in {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}.items():
        count = profile.total(where=lambda sample, name=name: name in sample.names)
        assert count / total == pytest.approx(share, abs=0.13)  # over 4 standard errors


def test_kernel_frames_stand_on_python_frames(profile):
    assert any(in_kernel(s.frames[0]) and has_whole_python_stack(s) for s in profile.samples)
