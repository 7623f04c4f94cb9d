"""profd, cross-built, in an arm64 guest whose CPU signs return addresses."""

import shutil

import pytest

from support.arm64 import PROFD_ARM64, cross_build, sysroot
from support.conda import wheel
from support.derived import assert_derived_rules_are_the_compilers
from support.guest import KERNELS, run_in_guest, unpacked_root
from support.names import run
from support.pprof import read_profile
from support.profd import ROOT
from support.recording import from_frame, samples_in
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
LIBC_TOUR = ROOT / "tests/e2e/programs/record/libc_tour.c"
MUSL_BUILDS = {"musl-shared": [], "musl-static": ["-static"]}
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
    musl = unpacked_root("arm64", ["musl-dev"])
    shutil.copy(musl / "lib/aarch64-linux-musl/libc.so", directory)
    for name, flags in MUSL_BUILDS.items():
        libraries = musl / "usr/lib/aarch64-linux-musl"
        starts = [libraries / "crt1.o", libraries / "crti.o"]
        headers = ["-nostdinc", "-isystem", musl / "usr/include/aarch64-linux-musl"]
        ends = [f"-L{directory}", f"-L{libraries}", "-lc", "-lgcc", "-lc", libraries / "crtn.o"]
        flags = [*flags, "-O2", "-D_GNU_SOURCE", "-no-pie", "-nostdlib", "-fno-unwind-tables"]
        run(compiler[0], *flags, *headers, *starts, LIBC_TOUR, *ends, "-o", directory / name)
        loader = "" if "-static" in flags else "./libc.so "
        commands[name] = f"{loader}./{name} 1200"
    run(*compiler[:2], "-O2", "-Wl,-z,lazy", LIBC_TOUR, "-lm", "-o", directory / "lazy")
    commands["lazy"] = "env LD_BIND_NOT=1 ./lazy 200"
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


@pytest.mark.parametrize("build", MUSL_BUILDS)
def test_musl_has_whole_stacks(results, build):
    profile = read_profile(results / f"{build}.pb.gz")
    assert profile.share(lambda s: s.truncated) <= 0.01
    for sample in samples_in(profile, "regexec"):
        assert from_frame(sample, "regexec")[1] in ("work_on_text", "main")


def test_a_call_that_is_being_bound_has_its_caller_once(results):
    profile = read_profile(results / "lazy.pb.gz")
    assert profile.share(lambda s: s.truncated) <= 0.01
    assert profile.share(lambda s: any("ld-linux" in f.mapping.file for f in s.frames[:-1])) > 0.2
    for sample in profile.samples:
        addresses = [frame.address for frame in sample.frames]
        assert sample.names.count("main") <= 1
        assert not sample.truncated or addresses[-2:-1] != addresses[-3:-2]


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
