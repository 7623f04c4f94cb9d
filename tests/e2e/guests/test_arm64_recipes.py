"""Recipes in an arm64 guest: PHP's frames, and each way of finding a thread's variables."""

import shutil

import pytest

from support.arm64 import PROFD_ARM64, cross_build, sysroot
from support.guest import run_in_guest, unpacked_root
from support.names import run
from support.pprof import read_profile
from support.profd import ROOT
from support.recording import samples_in

pytestmark = pytest.mark.slow

PROGRAMS = ROOT / "tests/e2e/programs/runtimes"
COMPILER = ["aarch64-linux-gnu-gcc", "-O2", "-w", "-D_GNU_SOURCE"]
LIBRARIES = {
    "general": ['-DLIBRARY="default"', "-mtls-dialect=trad"],
    "initial": ['-DLIBRARY="hidden"', "-ftls-model=initial-exec"],
    "descriptor": ['-DLIBRARY="default"'],
    "large-descriptor": ['-DLIBRARY="hidden"', "-DPADDING=100000"],
}


def build_tool(root, path):
    archives = PROFD_ARM64.parent.glob("src/*/libprofd_*.a")
    folders = [f"-I{ROOT / folder}" for folder in ("src", "bpf")]
    libraries = ["-Wl,--gc-sections,-(", *archives, "-Wl,-)", "-lelf", "-lbpf", "-lxxhash"]
    source = ROOT / "tests/tools/find_thread_local.c"
    run(*COMPILER, f"--sysroot={root}", *folders, source, *libraries, "-o", path)


def thread_local_commands(libc, root, directory):
    library_flags, program_flags = [f"--sysroot={root}"], []
    if libc == "musl":
        musl = unpacked_root("arm64", ["musl-dev"])
        loader = shutil.copy(musl / "lib/aarch64-linux-musl/libc.so", directory)
        headers = ["-nostdinc", "-isystem", musl / "usr/include/aarch64-linux-musl"]
        library_flags = [*headers, "-nostdlib", f"-L{directory}", "-lc"]
        starts = [musl / "usr/lib/aarch64-linux-musl" / name for name in ("Scrt1.o", "crti.o")]
        program_flags = [*starts, starts[0].with_name("crtn.o"), f"-Wl,-I,{loader}"]

    def build(name, *flags):
        path = directory / f"{libc}-{name}"
        run(*COMPILER, PROGRAMS / "thread_locals.c", *flags, *library_flags, "-o", path)
        return path

    whole = build("executable", "-DPROGRAM", '-DLIBRARY="default"', "-rdynamic", *program_flags)
    yield "executable", f"{whole} ./tool"
    program = build("program", "-DPROGRAM", *program_flags)
    for name, flags in LIBRARIES.items():
        library = build(name, "-shared", "-fPIC", *flags)
        start = f"LD_PRELOAD={library}" if name == "initial" else ""
        yield name, f"{start} {program} ./tool {library}"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root, directory = cross_build(), tmp_path_factory.mktemp("arm64")
    build_tool(root, directory / "tool")
    script = "".join(
        f"{command} >{libc}-{name}.log 2>&1 && echo found >>{libc}-{name}.log\n"
        for libc in ("glibc", "musl")
        for name, command in thread_local_commands(libc, root, directory)
    )
    php = f"/usr/bin/php8.2 -n {PROGRAMS}/known_php.php 1 spin chain"
    script += f"{PROFD_ARM64} record -F 199 -o php.pb.gz -- {php}\n"
    script += f"{PROFD_ARM64} record --off-cpu -o naps.pb.gz -- {php} nap\n"
    options = dict(arch="arm64", root=sysroot("php8.2-cli"), cpus=1, steady_clock=True)
    run_in_guest(script, directory, **options)
    return directory


@pytest.mark.parametrize("libc", ["glibc", "musl"])
@pytest.mark.parametrize("kind", ["executable", *LIBRARIES])
def test_a_variable_and_a_key_are_found(results, libc, kind):
    log = (results / f"{libc}-{kind}.log").read_text()
    assert log.endswith("found\n"), log


def test_php_has_its_frames(results):
    chain = ["spin", "Cart::{closure}", "Cart::price", "Cart::total", "chain", "repeat", "{main}"]
    samples = samples_in(read_profile(results / "php.pb.gz"), "chain")
    spinning = [sample for sample in samples if "spin" in sample.names]
    assert spinning
    for sample in spinning:
        assert [frame.name for frame in sample.frames if frame.file.endswith(".php")] == chain
        assert not sample.truncated
    samples_in(read_profile(results / "naps.pb.gz"), "nap", at_least=1)
