"""Perl's subs among the native frames."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from python_stacks import PROGRAMS

from support.conda import conda_environment
from support.daemon import Daemon, Host
from support.guest_images import unpacked_from
from support.pprof import read_profile
from support.profd import OWN_PID_NAMESPACE, ROOT, profd
from support.recording import record, samples_in

KNOWN = PROGRAMS / "known_perl.pl"
SOURCE = KNOWN.read_text().splitlines()
LINES = {
    match[1]: number
    for number, line in enumerate(SOURCE, 1)
    if (match := re.search(r"# @ (\w+)$", line))
}
DEBIAN_RELEASES = {"5.40": "trixie", "5.42": "forky"}
# No distribution has a Perl without threads, so that one must be given.
VERSIONS = ["debian"] + [
    pytest.param(version, marks=pytest.mark.slow)
    for version in ("5.32", *DEBIAN_RELEASES, "5.44", "given")
]
# By scene, the frames that lead to spin(). After @ comes the line, or its mark if not the name.
CHAINS = {
    "chain": "chain Cart::total@total Cart::price@price Cart::__ANON__@price rounded",
    "overloaded": "overloaded Cart::add@add",
    "fetched": "fetched Cart::FETCH@fetch",
    "destroyed": "destroyed Cart::DESTROY@destroy",
    "sorted": "sorted (block)@sorted",
    "matched": "matched (block)@matched",
    "evaluated": "evaluated (eval)@7",
    "unicode": "unicode größe 函数",
    "signalled": "signalled 函数",
    "deep": "deep" + " descend" * 501,
    "deferred": "deferred (eval)@7 (block)@7",
}
# By scene, a native frame and the two Perl frames between which it belongs.
NATIVE = {
    "chain": ("Cart::price", "Perl_pp_entersub", "Cart::__ANON__"),
    "overloaded": ("main::overloaded", "Perl_amagic_call", "Cart::add"),
    "fetched": ("main::fetched", "Perl_call_sv", "Cart::FETCH"),
    "sorted": ("main::sorted", "Perl_pp_sort", "(block)"),
}
OUTER = "(main)@main repeat "
LOOP = "Perl_runops_standard"
LIBRARIES, LOADER = "usr/lib/x86_64-linux-gnu", "ld-linux-x86-64.so.2"


def newer_debian_perl(version):
    """A script that starts it with the C library of its own release."""
    packages = f"perl-base perl-modules-{version} libperl{version} libperl-dev libc6 libcrypt1"
    root = unpacked_from(DEBIAN_RELEASES[version], packages.split())
    libraries, script = root / LIBRARIES, root / "start-perl"
    modules = f"-I{libraries}/perl/{version} -I{root}/usr/share/perl/{version}"
    command = f"{libraries}/{LOADER} --library-path {libraries} {root}/usr/bin/perl {modules}"
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    return script


def root_of(perl):
    return perl.parent if Path(perl).name == "start-perl" else ""


@pytest.fixture(scope="module", params=VERSIONS)
def perl(request):
    if request.param == "debian":
        return "/usr/bin/perl"
    if request.param == "given":
        return os.environ.get("PROFD_TEST_PERL") or pytest.skip("PROFD_TEST_PERL is not set")
    if request.param in DEBIAN_RELEASES:
        return newer_debian_perl(request.param)
    return conda_environment(f"perl{request.param}", [f"perl {request.param}.*"]) / "bin/perl"


def config(perl, name):
    return subprocess.check_output([perl, "-MConfig", "-e", f"print $Config{{{name}}}"], text=True)


def compile_for(perl, directory, *arguments):
    # conda-forge's 5.32 was built with a C library that still had this header.
    (directory / "xlocale.h").touch()
    core, program = f"{root_of(perl)}{config(perl, 'archlibexp')}/CORE", directory / "program"
    flags = [flag for flag in shlex.split(config(perl, "ccflags")) if flag.startswith("-D")]
    flags += [f"-I{folder}" for folder in (core, directory, ROOT / "src")]
    flags += ["-O2", "-w", f"-L{core}", f"-Wl,-rpath,{core}"]
    if root := root_of(perl):
        libraries = root / LIBRARIES
        (directory / "libperl.so").symlink_to(libraries / "libperl.so")
        flags += [f"-L{directory}", f"-Wl,-rpath,{libraries},--disable-new-dtags"]
        flags += [f"-Wl,--dynamic-linker={libraries / LOADER},--allow-shlib-undefined"]
    subprocess.run(["gcc", *flags, *arguments, "-o", program], check=True)
    return program


@pytest.fixture(scope="module")
def profile(perl, tmp_path_factory):
    scenes = [*CHAINS, "too_deep", "required", "forked", *["reuse"] * 2, *["brief"] * 4]
    scenes += ["threads"] * bool(config(perl, "useithreads"))
    return record(tmp_path_factory.mktemp("perl"), perl, KNOWN, 0.1, "spin", *scenes)


def perl_frames(sample):
    """Root first."""
    return [frame for frame in reversed(sample.frames) if not frame.mapping]


def places(sample):
    return [(frame.name.removeprefix("main::"), frame.line) for frame in perl_frames(sample)]


def names(sample):
    return [name for name, _ in places(sample)]


def spinning_in(profile, function):
    found = [s for s in profile.samples if {f"main::{function}", "main::spin"} <= set(s.names)]
    assert sum(sample.values[0] for sample in found) >= 15
    return found


def check_chain(profile, scene="chain"):
    steps = [word.partition("@") for word in (OUTER + CHAINS[scene]).split()]
    expected = [(name, LINES.get(mark or name) or int(mark)) for name, _, mark in steps]
    for sample in spinning_in(profile, scene):
        assert places(sample)[:-1] == expected, sample.names
        assert not sample.truncated and LOOP not in sample.names, sample.names


@pytest.mark.parametrize("scene", CHAINS)
def test_call_chains_and_lines_are_exact(perl, profile, scene):
    if scene == "deferred" and int(config(perl, "PERL_VERSION")) < 36:
        assert not any("main::spin" in s.names for s in samples_in(profile, "main::deferred"))
    else:
        check_chain(profile, scene)


def is_in_named_op(sample):
    return "Perl_pp_postdec" in sample.names or "Perl_pp_unstack" in sample.names


@pytest.mark.parametrize("scene", NATIVE)
def test_native_frames_stand_between_the_right_subs(profile, scene):
    outer, native, inner = NATIVE[scene]
    # From 5.38 on, a stripped Perl has no names for the handlers of ops.
    if native.startswith("Perl_pp_") and not profile.total(where=is_in_named_op):
        native = ""
    for sample in spinning_in(profile, scene):
        assert native in sample.names[sample.names.index(inner) : sample.names.index(outer)]
        assert {frame.file for frame in perl_frames(sample)} == {str(KNOWN)}


def test_the_innermost_sub_has_its_line(profile):
    on_line = profile.total(where=lambda sample: ("spin", LINES["spin"]) in places(sample))
    assert on_line >= 0.9 * profile.total(where=lambda sample: "main::spin" in sample.names)


def test_a_file_that_is_being_compiled_has_its_own_name_or_none(profile):
    for sample in spinning_in(profile, "required"):
        assert names(sample)[3:] == ["(require)", "BEGIN"] * 2 + ["spin"]
        files = [frame.file for frame in perl_frames(sample)[3:-1]]
        assert files[1::2] == ["Outer.pm", "Inner.pm"]
        assert files[::2] in (["Outer.pm", "Inner.pm"], ["", ""])


def test_too_deep_a_stack_is_marked(profile):
    deeper = [s for s in spinning_in(profile, "descend") if "main::deep" not in s.names]
    assert deeper
    assert all(s.truncated and s.names.count("main::descend") > 500 for s in deeper)


@pytest.mark.slow
def test_deep_calls_from_an_xs_method_are_missing_rather_than_misplaced(tmp_path):
    script = """
        use List::Util 'first';
        sub spin { my $n; $n++ for 1 .. 1e7 }
        sub down { my $left = shift; local ($a, $b); $left ? down($left - 1) : first { spin } 1 }
        sub Tied::TIEHASH { bless sub { down($_) }, 'Tied' }
        *Tied::FETCH = \\&first;
        tie my %hash, 'Tied';
        my $result = $hash{$_} for 5, 5, 600, 600;
    """
    profile = record(tmp_path, "perl", "-e", script)
    for sample in samples_in(profile, "main::spin"):
        assert LOOP not in sample.names[: sample.names.index("main::spin")], sample.names
    assert profile.total(where=lambda sample: sample.names.count(LOOP) == 4) >= 20


def test_threads_and_children_have_their_own_frames(perl, profile):
    for sample in spinning_in(profile, "in_child"):
        assert names(sample) == ["(main)", "__ANON__", "repeat", "in_child", "spin"]
    for function in ("in_first", "in_second") if config(perl, "useithreads") else ():
        for sample in spinning_in(profile, function):
            assert names(sample) == ["repeat", function, "spin"] and not sample.truncated


def test_a_freed_sub_does_not_lend_its_name(profile):
    for name in ("Ez", "FY"):
        for sample in samples_in(profile, f"main::in_{name}"):
            inner = [(frame.name, frame.file) for frame in perl_frames(sample)[4:]]
            assert inner in ([], [(f"{name}::{name}", f"{name}.pl")])


def test_a_sub_never_has_the_line_of_its_caller_or_callee(profile):
    own = {"far_leaf": 100, "far_jump": 101, "far_die": 102}
    for name in ("near_leaf", "near_pass", "brief"):
        own[name] = next(i for i, text in enumerate(SOURCE, 1) if text.startswith(f"sub {name} "))
    for sample in samples_in(profile, "main::brief", at_least=100):
        for frame, (name, line) in list(zip(perl_frames(sample), places(sample), strict=True))[2:]:
            assert line in (0, own[name]), places(sample)
            assert frame.file == ("far.pl" if name.startswith("far") else str(KNOWN))


@pytest.mark.slow
def test_a_context_that_is_being_pushed_is_not_taken_for_the_last_one(perl, tmp_path):
    profile = record(tmp_path, perl, KNOWN, 2, "brisk", frequency=9999)
    for sample in samples_in(profile, "main::brisk_fetch", at_least=1000):
        assert names(sample)[3:] in (["brisk_fetch"], ["brisk_fetch", "Brisk::FETCH"])


def test_a_host_and_its_xs_functions_stand_in_their_places(perl, tmp_path):
    host = compile_for(
        perl, tmp_path, PROGRAMS / "embedded_perl.c", "-no-pie", "-fno-pie", "-lperl"
    )
    libraries = [f"-I{root_of(perl)}{config(perl, name)}" for name in ("archlibexp", "privlibexp")]
    profile = record(tmp_path, host, *libraries, KNOWN, 0.2, "chain")
    check_chain(profile)
    order = "main main::hosted main::through_xs host_call main::called_back host_call_method"
    order = [*order.split(), LOOP, "host_call", "main::relayed"]
    for sample in spinning_in(profile, "hosted"):
        assert names(sample)[:-1] == ["hosted", "repeat", "through_xs", "called_back", "relayed"]
    # Many of these fall where a sub has a context but no loop, or a loop but no context.
    for sample in samples_in(profile, "main::relayed", at_least=100):
        outer = sample.names[sample.names.index("main::relayed") :]
        assert [name for name in reversed(outer) if name in order] == order, sample.names
        if "main::near_leaf" in sample.names:
            assert "host_call" in sample.names[sample.names.index("main::near_leaf") : -len(outer)]


def test_offsets_agree_with_the_headers(perl, tmp_path):
    sources = PROGRAMS / "perl_layout.c", ROOT / "src/runtime/perl/layout.c"
    program = compile_for(perl, tmp_path, *sources, "-lperl")
    result = subprocess.run([program], capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.count("\n") > 40, result.stdout


def test_later_processes_in_a_container_have_frames_from_their_first_sample(tmp_path):
    (tmp_path / "app").mkdir()
    script = "mount -t tmpfs app app; cp /usr/bin/perl app/server; $0 0.2 spin; sleep 0.5; "
    script += "for i in 1 2 3 4 5 6; do $0 0.01 chain; done"
    command = [*OWN_PID_NAMESPACE, "sh", "-c", script, f"app/server {KNOWN}"]
    check_chain(record(tmp_path, *command, cwd=tmp_path))


@pytest.mark.slow
def test_a_wait_that_began_earlier_has_frames(perl, tmp_path):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen([perl, KNOWN, "0", "wait"], **pipes) as process:
        process.stdout.readline()
        profile = record(tmp_path, flags=["--off-cpu", "-p", process.pid, "-d", "1500ms"])
    assert any(names(sample) == ["(main)", "__ANON__"] for sample in profile.samples)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--off-cpu", "--probe=/lib/x86_64-linux-gnu/libc.so.6:select"])
def test_other_kinds_of_profile_have_frames(flag, tmp_path):
    path = tmp_path / "naps.pb.gz"
    profd("record", flag, "-o", path, "--", "perl", KNOWN, 0.5, "nap")
    for sample in samples_in(read_profile(path), "main::nap"):
        assert names(sample)[:3] == ["(main)", "repeat", "nap"] and not sample.truncated


@pytest.mark.slow
def test_the_daemon_has_frames(perl, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m")
        host.run(perl, KNOWN, 1, "chain")
        daemon.stop()
        (profile,) = daemon.profiles()
    check_chain(profile)


def test_an_unknown_version_is_named_once_and_counted(tmp_path):
    program = Path(shutil.copy("/usr/bin/perl", tmp_path))
    symbols = subprocess.check_output(["nm", "-D", program], text=True)
    with program.open("r+b") as file:
        file.seek(int(re.search(r"(\w+) R PL_version$", symbols, re.M)[1], 16))
        file.write(bytes([30]))
    command = ["sh", "-c", 'for i in 1 2; do $0 -e "1 for 1..5e6"; done', program]
    messages = profd("record", "-F", 999, "-o", tmp_path / "out.pb.gz", "--", *command).stderr
    assert messages.count("is Perl 5.30") == 1
    assert int(re.search(r"(\d+) lack frames", messages)[1]) >= 20
