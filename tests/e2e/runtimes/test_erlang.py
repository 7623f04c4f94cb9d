"""Erlang's and Elixir's functions among the native frames."""

import os
import platform
import re
import subprocess
from pathlib import Path

import pytest
from python_stacks import PROGRAMS

from support.conda import conda_environment
from support.daemon import Daemon, Host
from support.pprof import read_profile
from support.profd import profd
from support.recording import record, samples_in, user_names

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="profd reads it on x86-64")

KNOWN = PROGRAMS / "known_erlang.erl"
LINES = {
    match[1]: number
    for number, line in enumerate(KNOWN.read_text().splitlines(), 1)
    if (match := re.search(r"% @ (\w+)$", line))
}
VERSIONS = ["debian", *(pytest.param(v, marks=pytest.mark.slow) for v in (26, 27, 28, 29, "rbp"))]
# The path of a beam.smp of OTP 25 or 27 that is built as for musl, without NATIVE_ERLANG_STACK.
RBP_VM = "PROFD_ERLANG_RBP_VM"
CHAIN = ["chain/1", "total/1", "lists:map/2", "'-total/1-fun-0-'/1", "price/1", "spin/1"]
WORKS = ["chain", "stale", "collect", "quick", "bif", "match", "nif", "dirty", "deep", "too_deep"]
WORKS += ["odd_name", "reload", "shared", "doubt", "traced"]
# Idle schedulers would spin.
QUIET = ["+sbwt", "none", "+sbwtdcpu", "none", "+sbwtdio", "none", "-noshell"]


class Erlang:
    """An installation, and a folder with the programs compiled for it."""

    def __init__(self, version, directory):
        if version == "rbp" and RBP_VM not in os.environ:
            pytest.skip(f"no package has a VM that keeps Erlang's stack in %rbp; set {RBP_VM}")
        vm = Path(os.environ[RBP_VM]).read_bytes() if version == "rbp" else None
        self.uses_rbp = vm is not None
        if vm:
            version = 27 if b"Erlang/OTP 27" in vm else "debian"
        prefix = Path("/usr") if version == "debian" else conda(version)
        self.root, self.directory = prefix / "lib/erlang", directory
        self.erl = [prefix / "bin/erl", *QUIET]
        if vm:
            self.erl = self.with_vm(vm, directory)
        sources = [KNOWN, PROGRAMS / "compile_work.erl"]
        subprocess.run([prefix / "bin/erlc", *sources], cwd=directory, check=True)
        nif = [f"-I{self.root}/usr/include", PROGRAMS / "known_nif.c", "-o", "known_nif.so"]
        subprocess.run(["gcc", "-O1", "-shared", "-fPIC", *nif], cwd=directory, check=True)

    def known(self, seconds, *works, erl=None):
        return [*(erl or self.erl), "-run", "known_erlang", "main", seconds, *works]

    def record(self, *command, **options):
        return record(self.directory, *command, cwd=self.directory, **options)

    def of_unknown_release(self, directory):
        (vm,) = self.root.glob("erts-*/bin/beam.smp")
        return self.with_vm(
            re.sub(rb"OTP \d\d(?=%s \[erts)", b"OTP 99", vm.read_bytes()), directory
        )

    def with_vm(self, vm, directory):
        """The start of a command that runs these bytes in place of the installation's VM."""
        (programs,) = self.root.glob("erts-*/bin")
        for program in programs.iterdir():
            if program.name != "beam.smp":
                (directory / program.name).symlink_to(program)
        (directory / "beam.smp").write_bytes(vm)
        (directory / "beam.smp").chmod(0o755)
        places = [f"ROOTDIR={self.root}", f"BINDIR={directory}", "EMU=beam", "PROGNAME=erl"]
        return ["env", *places, f"LD_LIBRARY_PATH={self.root.parent}", programs / "erlexec", *QUIET]


def conda(version):
    return conda_environment(f"erlang{version}", [f"erlang {version}.*"])


def count(samples):
    return sum(sample.values[0] for sample in samples)


def work_of(sample):
    """The user frames that `repeat` has called, root first."""
    names = [name.removeprefix("known_erlang:") for name in reversed(user_names(sample))]
    return names[names.index("repeat/3") + 1 :]


def doing(profile, work, leaf=""):
    """The samples of a work that have a function with this in its name."""
    found = samples_in(profile, f"known_erlang:{work}/1")
    found = [sample for sample in found if any(leaf in name for name in sample.names)]
    assert count(found) >= 15
    return found


def lacks_frames(sample):
    return any(f.mapping and re.search(r"memfd|\[jit\]", f.mapping.file) for f in sample.frames)


def has_root(sample):
    """The first is glibc's, and the second is there in a VM that is not stripped."""
    return "start_thread" in sample.names or "thr_wrapper" in sample.names


def frame_of(sample, function):
    return next(frame for frame in sample.frames if frame.name.endswith(f":{function}"))


def check_chain(profile):
    for sample in doing(profile, "chain", "spin/1"):
        if "known_erlang:traced/1" in sample.names:
            continue
        assert work_of(sample) == CHAIN and not sample.truncated, sample.names
        assert has_root(sample) and "init:do_boot/3" in sample.names
        frames = [frame_of(sample, name) for name in CHAIN[:-1] if name != "lists:map/2"]
        assert [f.line for f in frames] == [LINES[n] for n in ("chain", "total", "fun", "price")]
        assert {frame.file for frame in frames} == {str(KNOWN)}
        assert frame_of(sample, "spin/1").line - LINES["spin"] in (-1, 0)
        assert frame_of(sample, "map/2").file.endswith("lists.erl")


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    return Erlang("debian", tmp_path_factory.mktemp("erlang"))


@pytest.fixture(scope="module", params=VERSIONS)
def erlang(request, debian, tmp_path_factory):
    is_debian = request.param == "debian"
    return debian if is_debian else Erlang(request.param, tmp_path_factory.mktemp("erlang"))


@pytest.fixture(scope="module")
def profile(erlang):
    return erlang.record(*erlang.known(0.1, *WORKS), frequency=1999)


def test_a_known_chain_is_exact(profile):
    check_chain(profile)


def test_return_addresses_in_a_frame_that_is_not_yet_filled_are_no_callers(profile):
    for sample in doing(profile, "stale", "late/2"):
        assert work_of(sample)[:2] == ["stale/1", "late/2"], sample.names


def test_callers_that_are_in_doubt_are_left_out_and_counted(profile):
    samples = samples_in(profile, "known_erlang:long/2")
    cut = [sample for sample in samples if sample.truncated]
    for sample in samples:
        names = [name for name in sample.names if name.startswith("known_erlang:")]
        names = names[names.index("known_erlang:long/2") + 1 :]
        assert names[:1] == ([] if sample.truncated else ["known_erlang:doubt/1"]), sample.names
    assert count(cut) >= 15 and not any(map(has_root, cut))


@pytest.mark.parametrize(
    ("work", "callers", "callee"),
    [
        ("collect", ["grow/2"], "garbage_collect"),
        ("quick", ["compare/1"], "eq"),
        ("bif", ["digest/1"], "beam_jit_call_bif"),
        ("match", [], "db_prog_match"),
        ("nif", [], "burn_in_c"),
        ("dirty", [], "burn_in_c"),
    ],
)
def test_native_frames_stand_on_the_function_that_called_them(profile, work, callers, callee):
    samples = doing(profile, work, callee)
    for sample in samples:
        names = [name for name in work_of(sample) if "/" in name and not name.startswith("erts_")]
        assert names == [f"{work}/1", *callers] and has_root(sample), sample.names
        assert any(callee in name for name in work_of(sample)[len(names) :])
    if work in ("nif", "dirty"):
        assert {frame_of(sample, f"{work}/1").line for sample in samples} == {LINES[work]}


def test_a_shared_routine_counts_for_the_function_that_called_it(profile):
    for sample in doing(profile, "shared"):
        assert [name for name in work_of(sample) if "/" in name] == ["shared/1"], sample.names


def test_no_stack_goes_on_into_that_of_another_process_or_a_freed_one(profile):
    assert max(sample.names.count("known_erlang:main/1") for sample in profile.samples) == 1


def test_few_samples_lack_frames(profile):
    assert profile.share(lacks_frames) <= 0.05


def test_recursion_from_one_place_is_one_frame_and_too_many_frames_are_marked(profile):
    for sample in doing(profile, "deep", "spin/1"):
        inner = ["ping/2", "descend/2", "descend/2", "spin/1"]
        assert work_of(sample) == ["deep/1", *["ping/2", "pong/2"] * 300, *inner]
        assert not sample.truncated
    samples = samples_in(profile, "known_erlang:descend/2")
    deeper = [sample for sample in samples if "known_erlang:deep/1" not in sample.names]
    assert count(deeper) >= 15
    for sample in deeper:
        assert sample.truncated and not has_root(sample), set(sample.names)


def test_a_long_name_with_other_letters_is_quoted(profile):
    name = "'größe, of a name that is too long for the VM to keep it as a small binary'/1"
    for sample in doing(profile, "odd_name", "spin/1"):
        assert work_of(sample) == ["odd_name/1", name, "spin/1"]


@pytest.mark.parametrize(("name", "line"), [("a", 10), ("b", 10), ("a", 20)])
def test_purged_code_lends_neither_its_name_nor_its_line(profile, name, line):
    samples = samples_in(profile, f"known_erlang:in_{name}_{line}/0", at_least=10)
    frames = {(f.name, f.file, f.line) for s in samples for f in s.frames if "hot:" in f.name}
    assert frames == {(f"hot:{name}/1", f"{name}.erl", line)}


def test_tracing_adds_no_frames(profile):
    for sample in doing(profile, "traced"):
        names = [name for name in work_of(sample) if "/" in name]
        assert names == ["traced/1", *CHAIN][: len(names)], sample.names


def test_a_wait_that_began_earlier_has_frames(debian):
    command = list(map(str, debian.known(0.0, "wait")))
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=debian.directory) as process:
        try:
            process.stdout.readline()
            profile = debian.record(flags=["--off-cpu", "-p", process.pid, "-d", "1500ms"])
        finally:
            process.kill()
    waits = [sample for sample in profile.samples if "known_erlang:wait/1" in sample.names]
    assert waits and all("sleep_in_c" in work_of(sample) for sample in waits)


def test_the_summary_names_the_cause_of_each_cut(debian, tmp_path):
    command = debian.known(0.15, "doubt", "too_deep")
    flags = ["-F", 999, "-o", tmp_path / "out.pb.gz"]
    messages = profd("record", *flags, "--", *command, cwd=debian.directory).stderr
    assert "in beam.smp: an Erlang function's code did not tell the size of its frame" in messages
    assert "in beam.smp: the Erlang process's stack is deeper than one sample can" in messages
    assert "more frames than profd keeps" not in messages


def test_an_unknown_release_is_named_once_and_blamed_for_its_cuts(debian, tmp_path):
    command = debian.known(0.2, "chain", erl=debian.of_unknown_release(tmp_path))
    flags = ["-F", 999, "-o", tmp_path / "out.pb.gz"]
    messages = profd("record", *flags, "--", *command, cwd=debian.directory).stderr
    assert messages.count("Erlang/OTP 99") == 1 and "lack frames" in messages
    assert re.search(r"truncated in JIT code of beam.smp \(Erlang\): .*\+JPperf true", messages)


@pytest.mark.slow
def test_frame_pointers_change_nothing(erlang):
    erl = [*erlang.erl, "+JPperf", "map"]
    command = ["sh", "-c", '"$@" & wait; rm -f /tmp/perf-$!.map', "sh"]
    profile = erlang.record(*command, *erlang.known(0.3, "chain", "stale", erl=erl))
    check_chain(profile)
    test_return_addresses_in_a_frame_that_is_not_yet_filled_are_no_callers(profile)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--off-cpu", "--probe=/lib/x86_64-linux-gnu/libc.so.6:usleep"])
def test_other_kinds_of_profile_have_frames(debian, flag, tmp_path):
    path = tmp_path / "naps.pb.gz"
    profd("record", flag, "-o", path, "--", *debian.known(1.5, "nap"), cwd=debian.directory)
    naps = [s for s in samples_in(read_profile(path), "known_erlang:nap/1") if "usleep" in s.names]
    assert count(naps) >= 20
    assert all(work_of(s)[0] == "nap/1" and not s.truncated for s in naps)


@pytest.mark.slow
def test_the_daemon_has_them_in_a_container(debian, tmp_path):
    script = 'mount --bind "$0" /mnt && cd /mnt && exec "$@"'
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=999)
        container = ["unshare", "-mpf", "--mount-proc", "sh", "-c", script, debian.directory]
        host.run(*container, *debian.known(3.0, "chain"))
        daemon.stop()
        check_chain(max(daemon.profiles(), key=lambda profile: profile.total()))


@pytest.mark.slow
def test_elixir_has_its_own_names(tmp_path):
    script = PROGRAMS / "known_elixir.exs"
    profile = record(tmp_path, "elixir", script, env={**os.environ, "LC_ALL": "C.UTF-8"})
    for sample in samples_in(profile, "Shop.Cart.spin/1"):
        names = ["Shop.Cart.spin/1", "Shop.Cart.-total/1-fun-0-/1", "Enum.-map/2-lists^map/1-0-/2"]
        assert user_names(sample)[:4] == [*names, "Shop.Cart.total/1"] and not sample.truncated
        total = next(frame for frame in sample.frames if frame.name == "Shop.Cart.total/1")
        assert (Path(total.file).name, total.line) == (script.name, 3)
