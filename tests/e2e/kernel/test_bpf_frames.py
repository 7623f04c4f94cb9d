import subprocess

import pytest

from support.bpf_workload import PROGRAM, bpf_workload, check_bpf_frames, start_bpf_workload
from support.pprof import read_profile
from support.profd import profd
from support.recording import recording


def record(tmp_path, *arguments):
    profd("record", "-F", 499, "-o", tmp_path / "out.pb.gz", *arguments)
    return read_profile(tmp_path / "out.pb.gz")


def test_a_program_loaded_earlier_has_names_and_lines(compiled, spawn, tmp_path):
    process, _ = start_bpf_workload(compiled, spawn)
    check_bpf_frames(record(tmp_path, "-d", "1s", "-p", process.pid))


@pytest.mark.sanitized
def test_a_program_that_comes_and_goes_keeps_its_names_and_lines(compiled, tmp_path):
    check_bpf_frames(record(tmp_path, "--", *bpf_workload(compiled), 1))


def test_another_recorder_takes_no_names_away(compiled, spawn, tmp_path):
    command = bpf_workload(compiled)
    shell = spawn("sh", "-c", 'read -r _; exec "$@"', "sh", *command, 0.5, stdin=subprocess.PIPE)
    with (
        recording(tmp_path / "out.pb.gz", "-F", 499, "--symbols", "full", "-p", shell.pid),
        recording(tmp_path / "other.pb.gz", "-p", spawn("sleep", 600).pid),
    ):
        shell.communicate(b"\n")
    check_bpf_frames(read_profile(tmp_path / "out.pb.gz"))


@pytest.mark.parametrize("level", ["names", "none"])
def test_lower_levels_leave_out_lines_or_names(compiled, tmp_path, level):
    profile = record(tmp_path, "--symbols", level, "--", *bpf_workload(compiled), 0.8)
    frames = [
        f for s in profile.samples for f in s.frames if f.mapping and f.mapping.file == "[bpf]"
    ]
    assert frames
    assert {frame.line for frame in frames} == {0}
    assert any(frame.name == f"{PROGRAM}:churn" for frame in frames) == (level == "names")
