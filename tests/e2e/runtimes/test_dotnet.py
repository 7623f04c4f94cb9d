"""The methods of .NET by name, among native frames."""

import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from support.daemon import Daemon, Host
from support.dotnet import SOURCE, Dotnet
from support.pprof import read_profile
from support.profd import profd
from support.recording import from_frame, record, recording, samples_in

LINES = {
    text.rpartition("// line: ")[2]: number
    for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
}
VERSIONS = [10, *(pytest.param(version, marks=pytest.mark.slow) for version in (8, 9))]
PRICE, TOTAL, MAIN = "Shop.Cart+Line.Price", "Shop.Cart.Total", "Shop.Program.Main"


@pytest.fixture(scope="module", params=VERSIONS)
def dotnet(request):
    return Dotnet(request.param)


@pytest.fixture(scope="module")
def program(dotnet, tmp_path_factory):
    return dotnet.build(SOURCE, tmp_path_factory.mktemp("dotnet"))


@pytest.fixture(scope="module")
def profile(dotnet, program, tmp_path_factory):
    work = ["Calls", "Generics", "Library", "Callbacks", "Handlers"]
    command = dotnet.command(program, 0.4, *work)
    return record(tmp_path_factory.mktemp("dotnet"), *command, frequency=1999)


def count(samples):
    return sum(sample.values[0] for sample in samples)


def own_methods(sample):
    return [name for name in sample.names if name.startswith("Shop.")]


def frame_of(sample, name):
    return sample.frames[sample.names.index(name)]


def check_calls(profile, callers=(MAIN,)):
    """Gives the samples in the loop's innermost method."""
    samples = [s for s in samples_in(profile, "Shop.Program.Calls") if PRICE in s.names]
    assert count(samples) >= 20
    for sample in samples:
        assert from_frame(sample, PRICE)[:3] == [PRICE, TOTAL, "Shop.Program.Calls"]
        assert own_methods(sample)[3:] == list(callers)
        assert not sample.truncated
    return samples


def check_lines(samples):
    assert {frame_of(sample, TOTAL).file for sample in samples} == {str(SOURCE)}
    assert {frame_of(sample, TOTAL).line for sample in samples} == {LINES["Total"]}
    in_loop = [sample for sample in samples if frame_of(sample, PRICE).line == LINES["Price"]]
    assert count(in_loop) >= count(samples) / 2


def test_stacks_are_whole(profile):
    assert count(s for s in profile.samples if s.truncated) <= 0.01 * profile.total()
    for sample in samples_in(profile, MAIN):
        assert "coreclr_execute_assembly" in from_frame(sample, MAIN)


def test_a_chain_is_exact_in_every_tier_and_has_its_lines(profile):
    check_lines(check_calls(profile))


def test_a_generic_method_for_a_type_of_the_program_has_the_name_in_its_library(profile):
    for sample in samples_in(profile, "Shop.Item.CompareTo", at_least=5):
        assert own_methods(sample) == ["Shop.Item.CompareTo", "Shop.Program.Generics", MAIN]
        assert "System.Collections.Generic.GenericArraySortHelper`1.Sort" in sample.names


def test_methods_that_were_compiled_ahead_of_time_are_named(profile):
    samples = samples_in(profile, "Shop.Program.Library")
    named = [s for s in samples if "System.Numerics.BigInteger.Pow" in s.names]
    assert count(named) >= count(samples) / 2


def test_native_frames_stand_between_a_method_and_its_callback(profile):
    for sample in samples_in(profile, "Shop.Program.Compare"):
        callers = from_frame(sample, "Shop.Program.Compare")
        assert "libc.so" in sample.frames[-len(callers) + 1].mapping.file
        assert own_methods(sample)[-3:] == ["Shop.Program.Compare", "Shop.Program.Callbacks", MAIN]


def test_a_catch_block_stands_on_the_throw_and_a_finally_block_is_its_method(profile):
    handlers = "Shop.Program.Handlers"
    samples = [s for s in samples_in(profile, handlers) if PRICE in s.names]
    assert {tuple(own_methods(sample)) for sample in samples} == {
        (PRICE, TOTAL, handlers, "Shop.Program.Fail", handlers, MAIN),
        (PRICE, handlers, MAIN),
    }


def check_freed_code(profile):
    named = Counter()
    for sample in profile.samples:
        methods = [name.rpartition(".")[2] for name in sample.names]
        for colour in {"Red", "Blue"}.intersection(methods):
            assert f"Run{colour}" in methods, sample.names
            named[colour] += sample.values[0]
    assert named.total() >= 20


SLOW_TURNS = [pytest.param(work, marks=pytest.mark.slow) for work in ("Dynamic", "Collectible")]


@pytest.mark.sanitized
@pytest.mark.parametrize("work", ["Crowded", *SLOW_TURNS])
def test_code_that_is_freed_never_lends_its_name(dotnet, program, work, tmp_path):
    check_freed_code(record(tmp_path, *dotnet.command(program, 2, work)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"ReadyToRun": 0}, {"TieredCompilation": 0}, {"EnableWriteXorExecute": 0}],
    ids=lambda settings: next(iter(settings)),
)
def test_settings_of_the_runtime_make_no_difference(dotnet, program, settings, tmp_path):
    check_lines(check_calls(record(tmp_path, *dotnet.command(program, 1, "Calls", **settings))))


@pytest.mark.slow
def test_another_thread_has_its_methods(dotnet, program, tmp_path):
    check_calls(record(tmp_path, *dotnet.command(program, 1, "Threads")), callers=())


@pytest.mark.slow
def test_waits_have_their_methods(dotnet, program, tmp_path):
    command = dotnet.command(program, 1, "Sleeps")
    profd("record", "--off-cpu", "-o", tmp_path / "waits.pb.gz", "--", *command)
    for sample in samples_in(read_profile(tmp_path / "waits.pb.gz"), "Shop.Program.Sleeps"):
        assert own_methods(sample)[-2:] == ["Shop.Program.Sleeps", MAIN]
        assert not sample.truncated


@pytest.mark.slow
def test_an_embedded_pdb_gives_lines(dotnet, tmp_path):
    program = dotnet.build(SOURCE, tmp_path, debug="embedded")
    check_lines(check_calls(record(tmp_path, *dotnet.command(program, 1, "Calls"))))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["another build", "another owner"])
def test_a_pdb_that_is_not_the_assemblys_gives_no_lines(dotnet, program, fault, tmp_path):
    own = dotnet.build(tmp_path / shutil.copy(SOURCE, tmp_path), tmp_path)
    if fault == "another build":
        shutil.copy(program.with_suffix(".pdb"), tmp_path)
    else:
        shutil.chown(own.with_suffix(".pdb"), "nobody")
    samples = check_calls(record(tmp_path, *dotnet.command(own, 1, "Calls")))
    assert {frame_of(sample, TOTAL).line for sample in samples} == {0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "folder_mode", "file_mode", "has_lines"),
    [
        pytest.param("root", 0o755, 0o600, False, id="private file"),
        pytest.param("root", 0o700, 0o644, False, id="private folder"),
        pytest.param("root", 0o755, 0o644, True, id="public"),
        pytest.param("nobody", 0o755, 0o600, True, id="own"),
    ],
)
def test_a_pdb_gives_lines_only_if_the_processs_user_may_read_it(
    dotnet, program, owner, folder_mode, file_mode, has_lines, tmp_path
):
    # Only root can enter tmp_path.
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        own, pdb = home / program.name, home / "elsewhere/lines"
        shutil.copytree(program.parent, home, dirs_exist_ok=True)
        pdb.parent.mkdir()
        own.with_suffix(".pdb").rename(pdb)
        own.with_suffix(".pdb").symlink_to(pdb)
        for path, mode in (home, 0o755), (own, 0o644), (pdb.parent, folder_mode), (pdb, file_mode):
            path.chmod(mode)
            shutil.chown(path, owner)
        as_nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        samples = check_calls(record(tmp_path, *as_nobody, *dotnet.command(own, 1, "Calls")))
    lines = {frame_of(sample, TOTAL).line for sample in samples}
    assert lines == {LINES["Total"] if has_lines else 0}


@pytest.mark.slow
@pytest.mark.parametrize("tiers", [0, 1])
def test_lines_are_those_of_the_runtimes_own_trace(dotnet, program, tiers, tmp_path):
    [library] = dotnet.root.glob("sdk/*/Microsoft.TestPlatform.CoreUtilities.dll")
    command = dotnet.command(program, 1, "Traced", WORK_LIBRARY=library, TieredCompilation=tiers)
    trace = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    assert trace[0].startswith("SafeInvoke ")
    for sample in samples_in(record(tmp_path, *command), "Shop.Program.Calls"):
        callers = sample.frames[sample.names.index("Shop.Program.PrintCallers") + 1 :]
        ours = [f"{f.name.rpartition('.')[2]} {f.file} {f.line}" for f in callers if f.file]
        assert ours == trace


@pytest.mark.slow
def test_a_running_process_with_its_own_mounts_has_names_and_lines(dotnet, program, tmp_path):
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    script = f'mount -t tmpfs none {hidden} && cp {program.parent}/* {hidden} && exec "$@"'
    work = dotnet.command(hidden / program.name, 3, "Calls")
    with (
        subprocess.Popen(["unshare", "-m", "sh", "-c", script, "-", *work]) as process,
        recording(tmp_path / "out.pb.gz", "-p", process.pid, "-F", 999, "--symbols", "full"),
        pytest.raises(subprocess.TimeoutExpired),
    ):
        process.wait(2)
    check_lines(check_calls(read_profile(tmp_path / "out.pb.gz")))


@pytest.mark.slow
def test_a_program_in_a_single_file_with_its_runtime_has_them(dotnet, program, tmp_path):
    [library] = dotnet.root.glob("sdk/*/Microsoft.NET.HostModel.dll")
    [host] = dotnet.root.glob("packs/*/*/runtimes/*/native/singlefilehost")
    shutil.copy(library, tmp_path)
    bundler = dotnet.build(SOURCE.with_name("dotnet_bundle.cs"), tmp_path, f"-r:{library}")
    own, output = shutil.copy(program, tmp_path), tmp_path / "published"
    subprocess.run(dotnet.command(bundler, host, dotnet.framework, own, output), check=True)
    shutil.copy(program.with_suffix(".pdb"), output)
    profile = record(tmp_path, *dotnet.command()[:-1], output / program.stem, 1, "Calls", "Library")
    check_lines(check_calls(profile))
    for sample in samples_in(profile, "System.Numerics.BigInteger.Pow"):
        assert own_methods(sample) == ["Shop.Program.Library", MAIN]


@pytest.mark.slow
def test_the_daemon_has_them_too(dotnet, program, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=199)
        host.run(*dotnet.command(program, 5, "Calls"))
        daemon.stop()
        check_calls(max(daemon.profiles(), key=lambda profile: profile.total()))


@pytest.mark.slow
def test_an_unknown_version_gets_one_notice_and_stacks_by_derived_rules(dotnet, program, tmp_path):
    root = tmp_path / "root"
    shutil.copytree(dotnet.root, root, ignore=shutil.ignore_patterns("sdk*", "packs", "*Asp*"))
    [library] = root.glob("shared/*/*/libcoreclr.so")
    mark = f"@(#)Version {dotnet.version}.".encode()
    library.write_bytes(library.read_bytes().replace(mark, b"@(#)Version 7.".ljust(len(mark))))
    # A loop that is replaced while it runs takes over a frame, of which its code tells nothing.
    command = [*dotnet.command(TC_OnStackReplacement=0)[:-1], root / "dotnet"]
    output = tmp_path / "out.pb.gz"
    work = [program, 1, "Calls", "Generics", "Library"]
    messages = profd("record", "-F", 999, "-o", output, "--", *command, *work).stderr
    assert messages.count("libcoreclr.so is .NET 7, so") == 1
    profile = read_profile(output)
    assert not any(map(own_methods, profile.samples))
    whole = count(s for s in samples_in(profile, "coreclr_execute_assembly") if not s.truncated)
    assert count(s for s in profile.samples if s.truncated) <= 0.05 * whole
