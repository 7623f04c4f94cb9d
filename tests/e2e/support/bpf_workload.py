"""A process that spends its time in programs/busy.bpf.c, and what a profile of it must show."""

import subprocess
import sysconfig

from support.profd import ROOT

PROGRAM = "busy_filter_with_a_long_name"
SOURCE = ROOT / "tests/e2e/programs/busy.bpf.c"


def bpf_workload(compiled):
    """The command, short of its time in seconds."""
    headers = f"-I/usr/include/{sysconfig.get_config_var('MULTIARCH')}"
    code = compiled(SOURCE.name, "-target", "bpf", "-g", "-c", headers, compiler="clang")
    return [compiled("run_bpf.c", "-lbpf"), code]


def start_bpf_workload(compiled, spawn):
    """Gives the process, and the IDs of its busy and its idle program."""
    process = spawn(*bpf_workload(compiled), 600, stdout=subprocess.PIPE)
    with process.stdout:
        return process, [int(word) for word in process.stdout.readline().split()]


def line_of(comment):
    return next(n for n, text in enumerate(SOURCE.read_text().splitlines(), 1) if comment in text)


def check_bpf_frames(profile):
    hot = [sample for sample in profile.samples if sample.names[0] == f"{PROGRAM}:churn"]
    assert profile.share(lambda sample: sample in hot) > 0.3
    for sample in hot:
        leaf = sample.frames[0]
        assert (leaf.mapping.file, leaf.file) == ("[bpf]", str(SOURCE))
        assert leaf.system_name.startswith("bpf_prog_")
        assert line_of("__u64 churn(") <= leaf.line <= line_of("return value;")
    assert any(sample.frames[0].line == line_of("the hot line") for sample in hot)
    callers = {(sample.frames[1].name, sample.frames[1].line) for sample in hot}
    assert (PROGRAM, line_of("the call")) in callers
