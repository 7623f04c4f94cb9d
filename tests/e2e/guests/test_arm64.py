"""profd, cross-built, in an arm64 guest whose CPU signs return addresses."""

import pytest

from support.arm64 import PROFD_ARM64, cross_build, sysroot
from support.conda import wheel
from support.derived import assert_derived_rules_are_the_compilers
from support.guest import KERNELS, run_in_guest
from support.names import run
from support.pprof import read_profile
from support.profd import ROOT
from support.sandbox import check_lookups, lookups_command
from support.tour import SOURCE, check_tour

pytestmark = pytest.mark.slow

BUILDS = {
    "plain": ["-fomit-frame-pointer"],
    "no-cfi": ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"],
    "signed": ["-fomit-frame-pointer", "-mbranch-protection=standard"],
    "signed-leaves": ["-march=armv8.3-a", "-mbranch-protection=pac-ret+leaf+b-key"],
    "static": ["-static", "-mbranch-protection=standard"],
}
QUERY = (
    "with recursive n(i) as (select 1 union all select i+1 from n limit 1e5) select sum(i) from n"
)
STOCK_PROGRAMS = {
    "openssl": "openssl speed -seconds 1 -bytes 4096 sha256",
    "python3": "python3 -c 'import json; [json.dumps(list(range(999))) for _ in range(500)]'",
    "sqlite3": f"sqlite3 :memory: '{QUERY}'",
    "xz": "xz -c /bin/dash",
}


@pytest.fixture(scope="module", params=KERNELS)
def results(request, tmp_path_factory):
    root, directory = cross_build(), tmp_path_factory.mktemp("arm64")
    commands = dict(STOCK_PROGRAMS)
    for name, flags in BUILDS.items():
        (directory / name).mkdir()
        compiler = ["aarch64-linux-gnu-gcc", f"--sysroot={root}", "-O2", *flags]
        run(*compiler, SOURCE, "-o", directory / name / "tour")
        commands[name] = f"{name}/tour 0.15"
    script = "[[ $(</proc/cpuinfo) == *paca* ]]\n" + "".join(
        f"{PROFD_ARM64} record -F 499 -o {name}.pb.gz -- {command} >/dev/null\n"
        for name, command in commands.items()
    )
    source = ROOT / "tests/e2e/programs/path_lookups.c"
    library = directory / "path_lookups.so"
    run(*compiler[:2], "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library)
    script += f"{lookups_command(PROFD_ARM64, 'names', library)} >lookups\n"
    options = dict(arch="arm64", root=root, cpus=1, steady_clock=True, timeout=3600)
    run_in_guest(script, directory, kernel=request.param, **options)
    return directory


@pytest.mark.parametrize("build", BUILDS)
def test_stacks_are_whole_and_true(results, build):
    check_tour(read_profile(results / f"{build}.pb.gz"))


@pytest.mark.parametrize("program", STOCK_PROGRAMS)
def test_debians_programs_have_whole_stacks(results, program):
    assert read_profile(results / f"{program}.pb.gz").share(lambda s: s.truncated) <= 0.01


def test_a_worker_can_look_at_its_descriptors_but_at_no_path(results):
    check_lookups((results / "lookups").read_text())


@pytest.mark.parametrize("library", ["libc.so.6", "libsqlite3.so.0"])
def test_rules_are_those_that_libdw_reads(library):
    tool = ROOT / "build/tests/tools/compare_cfi"
    equal, different = map(int, run(tool, next(sysroot().rglob(library))).split())
    assert different == 0
    assert equal > 10000


@pytest.mark.parametrize(
    "file", ["libc.so.6", "libstdc++.so.6", "libsqlite3.so.0", "bin/python3.11"]
)
def test_derived_rules_are_the_compilers(file):
    path = next(path for path in sysroot().rglob(file) if path.is_file())
    assert_derived_rules_are_the_compilers(path, "arm64")


def test_derived_rules_are_those_of_rusts_compiler():
    program = wheel("typos==1.53.0", "manylinux2014_aarch64") / "bin/typos"
    assert_derived_rules_are_the_compilers(program, "arm64")
