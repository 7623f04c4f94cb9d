"""Ruby's methods among the native frames."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from python_stacks import PROGRAMS

from support.conda import conda_environment
from support.cost import memory_bytes
from support.daemon import Daemon, Host
from support.debian import DEBIAN
from support.pprof import read_profile
from support.profd import OWN_PID_NAMESPACE, ROOT, profd
from support.recording import record, samples_in

KNOWN = PROGRAMS / "known_ruby.rb"
LINES = {
    match[1]: number
    for number, line in enumerate(KNOWN.read_text().splitlines(), 1)
    if (match := re.search(r"# @ (\w+)$", line))
}
VERSIONS = ["3.1", "3.2", "3.3", "3.4", "4.0"]
# conda-forge's 3.2 has no YJIT.
OTHER_BUILDS = [
    *VERSIONS,
    *(f"{version} --yjit" for version in ("3.1", "3.3", "3.4", "4.0")),
    *(f"{version} stripped --yjit" for version in ("3.3", "3.4", "4.0")),
    "3.4 --yjit --yjit-perf=fp",
    "4.0 --zjit",
]
QUICK_BUILDS = ["debian", "debian --yjit" if DEBIAN.has_yjit else f"{DEBIAN.ruby} stripped --yjit"]
BUILDS = QUICK_BUILDS + [
    pytest.param(build, marks=pytest.mark.slow)
    for build in OTHER_BUILDS
    if build not in QUICK_BUILDS
]
SPIN, COLLECTION = "Object#spin", "[garbage collection]"
OUTER = ["<main>", "Object#repeat"]
CHAIN = {
    "Object#chain": LINES["chain"],
    "Shop::Taxed#taxed": LINES["taxed"],
    "Shop::Cart#total": LINES["block"] - 1,
    "block in Shop::Cart#total": LINES["block"],
    "Shop::Cart#+": LINES["plus"],
    "block in Shop::Cart#+": LINES["plus"],
    "Shop::Cart.price": LINES["price"] - 3,
    "rescue in Shop::Cart.price": LINES["price"],
}
PIPES = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def prefix_of(version):
    if version == "debian":
        return Path("/usr")
    return conda_environment(f"ruby{version}", [f"ruby {version}.*"])


def library_of(version):
    return next(prefix_of(version).glob("lib/**/libruby*.so.?.?"))


def command_of(build, directory):
    version, *flags = build.split()
    command = [prefix_of(version) / "bin/ruby", *(flag for flag in flags if flag != "stripped")]
    if "stripped" not in flags:
        return command
    library = directory / library_of(version).name
    subprocess.run(["strip", "-o", library, library_of(version)], check=True)
    # Ruby looks for its standard library beside this one.
    folders = subprocess.check_output([command[0], "-e", "print $:.join(':')"], text=True)
    return ["env", f"LD_PRELOAD={library}", f"RUBYLIB={folders}", *command, "--disable-gems"]


def own_frames(sample):
    """Root first, without Ruby's own methods."""
    frames = reversed(sample.frames)
    return [f for f in frames if f.file.endswith(".rb") and not f.file.startswith("<internal:")]


def own_names(sample):
    return [frame.name for frame in own_frames(sample)]


def has_compiled_code(sample):
    return any(frame.mapping and frame.mapping.file == "[jit]" for frame in sample.frames)


def spinning_in(profile, function):
    found = [s for s in samples_in(profile, function) if SPIN in s.names]
    assert sum(sample.values[0] for sample in found) >= 15
    return found


def check_chain(samples):
    assert samples
    for sample in samples:
        assert own_names(sample)[-len(CHAIN) - 1 :] == [*CHAIN, SPIN], sample.names
        assert own_names(sample)[:2] == OUTER and not sample.truncated, sample.names
        assert [f.line for f in own_frames(sample)[-len(CHAIN) - 1 : -1]] == [*CHAIN.values()]
        assert {frame.file for frame in own_frames(sample)} == {str(KNOWN)}
        order = ["block in Shop::Cart#total", "rb_block_call", "Enumerable#each_with_index"]
        order += ["Shop::Cart#total", "<main>", "ruby_run_node"]
        found = [name.removesuffix("_kw") for name in sample.names]
        assert [name for name in dict.fromkeys(found) if name in order] == order
        assert not {"rb_vm_exec", "vm_exec_core"} & set(sample.names)
        assert not has_compiled_code(sample)


@pytest.fixture(scope="module", params=BUILDS)
def build(request):
    return request.param


@pytest.fixture(scope="module")
def profile(build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("ruby")
    works = ["spin", "chain", "lines", "threads", "fibers", "deep", "too_deep", "turns"]
    works += ["collect", "reuse", "workers", "ractors"]
    return record(directory, *command_of(build, directory), "-W0", KNOWN, 0.12, *works)


def test_a_known_chain_is_exact(profile, build):
    check_chain(spinning_in(profile, "Object#chain"))
    spins = {(f.start_line, f.line) for s in profile.samples for f in s.frames if f.name == SPIN}
    # Compiled code does not tell the line of its innermost frame.
    assert (LINES["spin"] - 1, 0 if "--yjit" in build else LINES["spin"]) in spins
    assert {line for _, line in spins} <= {0, *range(LINES["spin"] - 1, LINES["spin"] + 2)}


def test_the_lines_of_a_long_method_are_exact(profile):
    seen = set()
    for sample in spinning_in(profile, "Object#long"):
        at = sample.names.index("Object#long")
        assert sample.names[at + 1] == f"Object#to_line_{sample.frames[at].line}"
        seen.add(sample.frames[at].line)
    assert len(seen) == 4


@pytest.mark.parametrize("kind", ["thread", "ractor"])
def test_threads_have_their_own_frames(profile, kind):
    for sample in spinning_in(profile, f"Object#in_{kind}"):
        assert own_names(sample)[1:] == [f"Object#in_{kind}", SPIN] and not sample.truncated


def test_a_fiber_has_its_own_frames(profile):
    inside = ["block in Object#fibers", "Object#in_fiber", "block in Object#in_fiber", SPIN]
    for sample in spinning_in(profile, "Object#in_fiber"):
        assert own_names(sample) == inside and not sample.truncated, sample.names
    for sample in spinning_in(profile, "Object#resumer"):
        assert own_names(sample)[:3] == [*OUTER, "Object#fibers"] and not sample.truncated


def test_deep_stacks_are_whole_and_deeper_ones_are_marked(profile):
    for sample in spinning_in(profile, "Object#deep"):
        assert own_names(sample) == [*OUTER, "Object#deep", *["Object#descend"] * 601, SPIN]
        assert not sample.truncated
    deeper = [s for s in spinning_in(profile, "Object#descend") if "Object#deep" not in s.names]
    assert deeper
    assert all(s.truncated and s.names.count("Object#descend") > 1000 for s in deeper)


def test_a_frame_that_is_being_made_does_not_get_the_last_ones_name(profile):
    leaves = [own_names(sample)[4:] for sample in samples_in(profile, "block in Object#turns")]
    chains = [[f"Object#{side}", f"Object#{side}_leaf"] for side in ("left", "right")]
    assert any(len(names) == 2 for names in leaves)
    assert all(any(names == chain[: len(names)] for chain in chains) for names in leaves)


def test_only_the_thread_that_collects_garbage_has_that_frame(profile):
    def in_start(sample):
        return "Object#collect" in sample.names and "GC.start" in sample.names

    collecting = profile.total(where=lambda s: in_start(s) and COLLECTION in s.names)
    assert collecting >= max(20, 0.8 * profile.total(where=in_start))
    for sample in samples_in(profile, "deflate") + spinning_in(profile, "Object#deep"):
        assert COLLECTION not in sample.names


def test_code_that_is_freed_or_moved_does_not_lend_its_name(profile):
    for name, other in (("Ez", "FY"), ("FY", "Ez")):
        for sample in samples_in(profile, f"Object#in_{name}", at_least=5):
            assert not any(other in frame.name or other in frame.file for frame in sample.frames)
            if SPIN in sample.names:
                inner = [f"{name}#run_{name}", f"block in {name}#run_{name}", SPIN]
                assert own_names(sample)[-3:] == inner


def test_forked_workers_have_frames(profile):
    check_chain(spinning_in(profile, "block (2 levels) in Object#workers"))


def test_a_version_that_cannot_be_read_is_named_once_and_counted(tmp_path):
    library = tmp_path / library_of("debian").name
    symbols = subprocess.check_output(["nm", "-D", library_of("debian")], text=True)
    at = int(re.search(r"(\w+) R ruby_patchlevel", symbols)[1], 16)
    data = bytearray(library_of("debian").read_bytes())
    data[at : at + 4] = b"\xff" * 4
    library.write_bytes(data)
    ruby = f"env LD_PRELOAD={library} ruby --disable-gems {KNOWN}"
    command = ["sh", "-c", "$0 0.1 spin; $0 0.1 spin", ruby]
    messages = profd("record", "-F", 999, "-o", tmp_path / "out.pb.gz", "--", *command).stderr
    assert messages.count(f"a preview of Ruby {DEBIAN.ruby}") == 1 and "lack frames" in messages


@pytest.mark.slow
def test_a_deep_thread_is_whole_once_its_copy_has_grown(tmp_path):
    profile = record(tmp_path, "ruby", KNOWN, 1.5, "deep_thread")
    whole = profile.total(where=lambda s: s.names.count("Object#nest") == 101 and not s.truncated)
    assert whole >= 0.5 * profile.total()


@pytest.mark.slow
def test_later_processes_have_frames_from_their_first_sample(tmp_path):
    script = "$0 0.2 spin; sleep 0.5; for i in 1 2 3 4 5 6; do $0 0.01 chain; done"
    profile = record(tmp_path, "sh", "-c", script, f"ruby --disable-gems {KNOWN}")
    check_chain(spinning_in(profile, "Object#chain"))


@pytest.mark.slow
def test_an_interpreter_that_only_a_container_has(tmp_path):
    (tmp_path / "app").mkdir()
    script = f"mount -t tmpfs app app; cp {shutil.which('ruby')} {library_of('debian')} app; "
    script += f"LD_LIBRARY_PATH=app app/ruby {KNOWN} 0.3 chain; :"
    profile = record(tmp_path, *OWN_PID_NAMESPACE, "sh", "-c", script, cwd=tmp_path)
    check_chain(spinning_in(profile, "Object#chain"))


@pytest.mark.slow
def test_a_program_that_embeds_ruby_has_frames(tmp_path):
    source, host = tmp_path / "host.c", tmp_path / "host"
    source.write_text(
        "#include <ruby.h>\n"
        "int main(int count, char **arguments) {\n"
        "    RUBY_INIT_STACK; ruby_init(); return ruby_exec_node(ruby_options(count, arguments));\n"
        "}\n"
    )
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "ruby"], text=True)
    subprocess.run(["gcc", source, *flags.split(), "-o", host], check=True)
    for sample in spinning_in(record(tmp_path, host, KNOWN, 1, "chain"), "Object#chain"):
        assert own_names(sample) == [*OUTER, *CHAIN, SPIN] and not sample.truncated


@pytest.mark.slow
def test_threads_that_share_native_ones_have_their_own_frames(tmp_path):
    command = ["env", "RUBY_MN_THREADS=1", prefix_of("3.4") / "bin/ruby", KNOWN, 0.5, "threads"]
    for sample in spinning_in(record(tmp_path, *command), "Object#in_thread"):
        assert own_names(sample)[1:] == ["Object#in_thread", SPIN] and not sample.truncated


@pytest.mark.slow
def test_a_wait_that_began_earlier_has_frames(tmp_path):
    with subprocess.Popen(["ruby", KNOWN, "0", "wait"], **PIPES) as process:
        process.stdout.readline()
        profile = record(tmp_path, flags=["--off-cpu", "-p", process.pid, "-d", "1500ms"])
    waits = [sample for sample in profile.samples if "IO#gets" in sample.names]
    assert waits and all(own_names(sample) == [*OUTER, "Object#wait"] for sample in waits)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--off-cpu", "--probe={}:rb_time_interval"])
def test_other_kinds_of_profile_have_frames(flag, tmp_path):
    path, flag = tmp_path / "naps.pb.gz", flag.format(library_of("debian"))
    profd("record", flag, "-o", path, "--", "ruby", KNOWN, 1.5, "nap")
    for sample in samples_in(read_profile(path), "Kernel#sleep"):
        assert own_names(sample) == [*OUTER, "Object#nap"] and not sample.truncated


@pytest.mark.slow
@pytest.mark.own_daemon
def test_the_daemon_names_200_workers_in_8_mib(tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1s")
        server = host.spawn("ruby", "--yjit", KNOWN, 0.5, "chain", "many_workers", **PIPES)
        server.stdout.readline()
        daemon.wait_for_intervals(2)
        before = memory_bytes(daemon.pid)
        server.stdin.write(b"\n")
        server.stdin.flush()
        server.stdout.readline()
        daemon.wait_for_intervals(2)
        added = memory_bytes(daemon.pid) - before
        server.stdin.close()
        daemon.stop()
        samples = daemon.samples("Object#layer_0_of_a_framework")
    print(f"{added / 2**20:.1f} MiB")
    check_chain([sample for sample in samples if SPIN in sample.names])
    assert sum(sample.values[0] for sample in samples) >= 400
    assert added <= 8 * 2**20


@pytest.mark.slow
@pytest.mark.parametrize("version", ["debian", "3.2", "3.3", "3.4"])
def test_offsets_agree_with_the_headers(version, tmp_path):
    number = version.replace("debian", DEBIAN.ruby).replace(".", "0")
    flags = ["-w", f"-I{ROOT}/src", f"-DVERSION={number}"]
    if header := next(prefix_of(version).glob("include/**/rb_mjit_min_header-*.h"), None):
        flags += ["-include", header]
    else:
        command = [prefix_of(version) / "bin/ruby", "--rjit", PROGRAMS / "ruby_layout.rb"]
        (tmp_path / "checks.h").write_bytes(subprocess.check_output(command))
        flags += [f'-DCHECKS="{tmp_path}/checks.h"']
    # The header defines much of the interpreter, which the linker then drops.
    flags += ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
    table = tmp_path / "layout.o"
    compile_table = ["gcc", f"-I{ROOT}/src", "-c", ROOT / "src/runtime/ruby/layout.c", "-o", table]
    subprocess.run(compile_table, check=True)
    program = tmp_path / "compare"
    subprocess.run(["gcc", *flags, PROGRAMS / "ruby_layout.c", table, "-o", program], check=True)
    result = subprocess.run([program], capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.count("\n") > 20, result.stdout
