"""Heap profiles on Debian's kernels for x86-64 and arm64. Linux 6.1 attaches in another way."""

import pytest

from support.each_guest import GUESTS, compile_for, run_on
from support.memory import mebibytes
from support.names import go_build
from support.pprof import read_profile
from support.profd import ROOT

pytestmark = pytest.mark.slow

BLOCK = 32  # MiB, in steps.c
SCRIPT = """
record() { "$PROFD" record --heap --max-cpu 100% --symbols names -o "$1.pb.gz" "${@:2}"; }
record preloaded -- ./preloaded keep=5 free=2
record own -- ./own keep=5 free=2
# The semaphore is set with the first of a file's probes.
record found -- sh -c './own watched; sleep 3; ./own keep=5 free=2; :'

coproc exec ./samples keep=100 churn=50 collect collect wait
read -r _ <&"${COPROC[0]}"
record go -p "$COPROC_PID" -d 3s
"""


@pytest.fixture(scope="module", params=GUESTS, ids="-".join)
def results(request, tmp_path_factory):
    (arch, kernel), directory = request.param, tmp_path_factory.mktemp("guest")
    compile_for(arch, "heap/steps.c", directory / "preloaded")
    compile_for(arch, "heap/steps.c", directory / "own", "-DOWN_PROBES")
    source = ROOT / "tests/e2e/programs/heap_samples.go"
    go_build([source], directory / "samples", "-ldflags=-s -w", GOARCH=arch)
    run_on(arch, kernel, SCRIPT, directory)
    return directory


@pytest.mark.parametrize("name", ["preloaded", "own", "found"])
def test_allocations_and_frees_are_seen(results, name):
    profile = read_profile(results / f"{name}.pb.gz")
    assert mebibytes(profile, "keep", "alloc_space") == 5 * BLOCK
    assert mebibytes(profile, "keep") == 3 * BLOCK


def test_the_samples_of_a_stripped_go_program_are_read(results):
    profile = read_profile(results / "go.pb.gz")
    assert mebibytes(profile, "main.keep") == pytest.approx(100, rel=0.35)
    assert mebibytes(profile, "main.churn") < 3
