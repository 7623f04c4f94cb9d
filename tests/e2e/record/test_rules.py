"""profd's reading of call frame information agrees with libdw's, in every row."""

import platform
import subprocess

import pytest

from support.profd import PROFD

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86 code")

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
ARM64 = ["--target=aarch64-linux-gnu", "-fuse-ld=lld", "-shared", "-fPIC", "-nostdlib"]
BUILDS = {
    "no-search-table": ["-static"],
    "gold": ["-fuse-ld=gold"],
    "debug-frame": ["-fno-asynchronous-unwind-tables", "-g"],
    "debug-frame-i386": ["-fno-asynchronous-unwind-tables", "-g", "-m32"],
    "debug-frame-compressed": ["-fno-asynchronous-unwind-tables", "-g", "-gz=zlib"],
    "debug-frame-wide": [
        "-fno-asynchronous-unwind-tables",
        "-g",
        "-gdwarf64",
        "-fno-dwarf2-cfi-asm",
    ],
}


def assert_agrees(file, at_least):
    tool = PROFD.parent / "tests/tools/compare_cfi"
    done = subprocess.run([tool, file], capture_output=True, text=True, check=True)
    equal, different = map(int, done.stdout.split())
    assert different == 0, done.stderr[:2000]
    assert equal >= at_least


@pytest.mark.parametrize(
    "library",
    [
        f"{LIBRARIES}/libc.so.6",
        f"{LIBRARIES}/libstdc++.so.6",
        f"{LIBRARIES}/libcrypto.so.3",
        "/usr/lib32/libc.so.6",
    ],
)
def test_debians_libraries(library):
    assert_agrees(library, at_least=10000)


@pytest.mark.parametrize("build", BUILDS)
def test_every_kind_of_table(compiled, build):
    assert_agrees(compiled("record/stacks.c", *BUILDS[build]), at_least=100)


def test_instructions_that_compilers_rarely_write(compiled):
    assert_agrees(compiled("odd_cfi.S", "-shared", "-nostdlib", "-DLONG"), at_least=24000)


@pytest.mark.parametrize("table", [[], ["-fno-unwind-tables", "-fno-asynchronous-unwind-tables"]])
def test_arm64_with_signed_return_addresses(compiled, table):
    flags = [*ARM64, "-g", "-mbranch-protection=pac-ret+b-key", *table]
    assert_agrees(compiled("../../fuzz/seeds/program.c", *flags, compiler="clang"), at_least=10)
