"""For a test that runs on each of Debian's kernels, for x86-64 and for arm64."""

from itertools import product

from support.arm64 import PROFD_ARM64, cross_build, sysroot
from support.guest import KERNELS, run_in_guest
from support.names import run
from support.profd import ROOT

GUESTS = list(product(["amd64", "arm64"], KERNELS))


def compile_for(arch, source, output, *flags):
    compiler = ["gcc"] if arch == "amd64" else ["aarch64-linux-gnu-gcc", f"--sysroot={sysroot()}"]
    run(
        *compiler,
        "-O2",
        "-D_GNU_SOURCE",
        *flags,
        ROOT / "tests/e2e/programs" / source,
        "-o",
        output,
    )


def run_on(arch, kernel, script, directory):
    if arch == "amd64":
        run_in_guest(script, directory, kernel=kernel)
        return
    cross_build()
    options = dict(kernel=kernel, arch=arch, root=sysroot("grep", "kmod"), timeout=1800)
    run_in_guest(f"PROFD={PROFD_ARM64}\n{script}", directory, **options)
