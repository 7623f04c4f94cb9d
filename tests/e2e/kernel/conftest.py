import subprocess
import sysconfig

import pytest


@pytest.fixture(scope="session")
def bpf_workload(compiled):
    """The command, short of its time in seconds, that runs programs/busy.bpf.c."""
    headers = f"-I/usr/include/{sysconfig.get_config_var('MULTIARCH')}"
    code = compiled("busy.bpf.c", "-target", "bpf", "-g", "-c", headers, compiler="clang")
    return [compiled("run_bpf.c", "-lbpf"), code]


@pytest.fixture
def loaded(bpf_workload, spawn):
    """The IDs of a busy and an idle BPF program."""
    process = spawn(*bpf_workload, 600, stdout=subprocess.PIPE)
    with process.stdout:
        return [int(word) for word in process.stdout.readline().split()]
