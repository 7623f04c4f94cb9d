"""The summary says where stacks were cut, why, and what cures it."""

import platform
import re
import shutil

import pytest

from support.pprof import read_profile
from support.profd import profd
from support.recording import from_frame, record, samples_in

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the programs are for x86")


@pytest.fixture(scope="module")
def cuts(compiled):
    return compiled("record/cuts.c", "-fno-omit-frame-pointer", "-fuse-ld=lld")


def main_cut(directory, *command):
    """The place and the explanation of most cuts. All must be accounted for."""
    path = directory / "cut.pb.gz"
    summary = profd("record", "-F", 499, "--symbols", "names", "-o", path, "--", *command).stderr
    counts = [int(count) for count in re.findall(r"^  (\d+) truncated", summary, re.MULTILINE)]
    assert sum(counts) == read_profile(path).counter("truncated samples")
    assert counts[0] >= 30 and counts[0] > sum(counts) / 2, summary
    return re.search(r"truncated in (.*?): (.*)", summary).groups()


@pytest.mark.parametrize(
    ("shape", "place", "explanation"),
    [
        ("unsettled", "cuts", "no unwind tables.*; build it with -fasynchronous-unwind-tables"),
        ("bad_tables", "cuts", "its unwind tables cannot be followed.*; check the .cfi"),
        ("stray", "cuts", "the stack leads to an address in no known code"),
        ("deep", "cuts", "the stack has more frames than profd keeps"),
        ("unsettled_jit", "JIT code of cuts", "no unwind tables.*; have the JIT keep frame"),
    ],
)
def test_a_cut_has_its_place_cause_and_cure(cuts, tmp_path, shape, place, explanation):
    found = main_cut(tmp_path, cuts, shape)
    assert found[0] == place and re.match(explanation, found[1]), found


@pytest.mark.sanitized
def test_a_file_name_cannot_steer_the_terminal(cuts, tmp_path):
    program = shutil.copy(cuts, tmp_path / ("\x1b[2J\n" + "x" * 200))
    assert main_cut(tmp_path, program, "bad_tables")[0] == "\\x1b[2J\\x0a" + "x" * 58


def test_a_file_that_a_jit_keeps_writing_to_is_jit_code(cuts, tmp_path):
    for sample in samples_in(record(tmp_path, cuts, "written_jit"), "keep_writing"):
        assert from_frame(sample, "keep_writing")[2:4] == ["run_in_memfd", "main"]
        assert not sample.truncated
