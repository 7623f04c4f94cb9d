"""Heap profiles on Debian's kernels for x86-64 and arm64. Linux 6.1 attaches in another way."""

from itertools import product

import pytest

from support.arm64 import PROFD_ARM64, cross_build, sysroot
from support.guest import KERNELS, run_in_guest
from support.memory import mebibytes
from support.names import run
from support.pprof import read_profile
from support.profd import ROOT

pytestmark = pytest.mark.slow

BLOCK = 32  # MiB, in steps.c
SCRIPT = """
record() { "$PROFD" record --heap --max-cpu 100% --symbols names -o "$1.pb.gz" -- "${@:2}"; }
record preloaded ./preloaded keep=5 free=2
record own ./own keep=5 free=2
record found sh -c './own watched keep=5 free=2; :'
"""


@pytest.mark.parametrize(("arch", "kernel"), product(["amd64", "arm64"], KERNELS))
def test_allocations_and_frees_are_seen(arch, kernel, tmp_path):
    is_native = arch == "amd64"
    compiler = ["gcc"] if is_native else ["aarch64-linux-gnu-gcc", f"--sysroot={cross_build()}"]
    compiler += ["-O2", ROOT / "tests/e2e/programs/heap/steps.c", "-o"]
    run(*compiler, tmp_path / "preloaded")
    run(*compiler, tmp_path / "own", "-DOWN_PROBES")
    if is_native:
        run_in_guest(SCRIPT, tmp_path, kernel=kernel)
    else:
        script, root = f"PROFD={PROFD_ARM64}\n{SCRIPT}", sysroot("grep", "kmod")
        run_in_guest(script, tmp_path, kernel=kernel, arch=arch, root=root, timeout=1800)
    for name in ("preloaded", "own", "found"):
        profile = read_profile(tmp_path / f"{name}.pb.gz")
        assert mebibytes(profile, "keep", "alloc_space") == 5 * BLOCK, name
        assert mebibytes(profile, "keep") == 3 * BLOCK, name
