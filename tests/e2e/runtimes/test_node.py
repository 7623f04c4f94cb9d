"""JavaScript's and WebAssembly's functions among the native frames of Node.js."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from python_stacks import PROGRAMS

from support.conda import conda_environment
from support.daemon import Daemon, Host
from support.pprof import read_profile
from support.profd import OWN_PID_NAMESPACE, profd
from support.recording import record, samples_in

KNOWN = PROGRAMS / "node_frames.js"
LINES = {
    match[1]: number
    for number, line in enumerate(KNOWN.read_text().splitlines(), 1)
    if (match := re.search(r"// @ (\w+)$", line))
}
VERSIONS = ["installed"] + [
    pytest.param(version, marks=pytest.mark.slow)
    for version in ("18", "20", "22", "24", "25", "26")
]
CHAIN = [("chain", "chain"), ("合計", "total"), ("shop.größe", "size"), ("price", "price")]
TIERS = {
    "interpreter": ["--no-opt", "--no-maglev", "--no-sparkplug"],
    "baseline": ["--no-opt", "--no-maglev", "--always-sparkplug"],
    "maglev": ["--no-opt", "--maglev"],
    "turbofan": ["--no-maglev"],
}


def program_of(version):
    if version == "installed":
        return shutil.which("node")
    return conda_environment(f"node{version}", [f"nodejs={version}"]) / "bin/node"


@pytest.fixture(scope="module", params=VERSIONS)
def node(request):
    return program_of(request.param)


@pytest.fixture(scope="module")
def profile(node, tmp_path_factory):
    works = "chain revive match digest allocate deep crowded wasm other_wasm deoptimized".split()
    return record(tmp_path_factory.mktemp("node"), node, KNOWN, 0.15, *works)


def major_of(node):
    return int(subprocess.check_output([node, "--version"], text=True)[1:].split(".")[0])


def count(samples):
    return sum(sample.values[0] for sample in samples)


def work_frames(sample):
    """Those of scripts and modules that `repeat` has called, root first."""
    frames = sample.frames[: sample.names.index("repeat")]
    return [f for f in reversed(frames) if f.file.endswith(".js") or f.file.startswith("wasm:")]


def work_names(sample):
    return [frame.name for frame in work_frames(sample)]


def within(profile, outer, inner, at_least=15):
    """The whole samples that have both functions. Nearly all must be whole."""
    found = [s for s in samples_in(profile, outer) if inner in s.names]
    whole = [sample for sample in found if not sample.truncated]
    assert count(whole) >= max(at_least, 0.9 * count(found))
    return whole


def check_chain(profile, has_leaf_lines=True):
    """What moves or is thrown away before it is read lacks files, lines or inlined frames."""
    spinning = within(profile, "chain", "spin")
    expected = [(name, LINES[mark]) for name, mark in CHAIN]
    exact = []
    for sample in filter(work_frames, spinning):
        *callers, leaf = work_frames(sample)
        assert leaf.name == "spin" and {f.file for f in work_frames(sample)} == {str(KNOWN)}
        assert leaf.start_line == LINES["spin_start"]
        assert leaf.line == 0 or 0 <= leaf.line - LINES["spin_start"] <= 4
        found = [(frame.name, frame.line) for frame in callers]
        if found == expected:
            exact.append(sample)
        else:
            assert any(not line for _, line in found), found
            assert all(name in dict(expected) for name, _ in found), found
            assert all(pair in expected for pair in found if pair[1]), found
    assert count(exact) >= 0.8 * count(spinning)
    on_line = [sample for sample in exact if work_frames(sample)[-1].line == LINES["spin"]]
    assert not has_leaf_lines or count(on_line) >= 0.5 * count(exact)
    return exact


def test_a_known_chain_is_exact(profile, node):
    exact = check_chain(profile, has_leaf_lines=major_of(node) != 24)
    assert any(frame.inlined for sample in exact for frame in work_frames(sample))
    assert profile.share(lambda sample: not sample.truncated) >= 0.97


@pytest.mark.slow
@pytest.mark.parametrize("tier", TIERS)
def test_each_tier_has_the_same_frames(node, tier, tmp_path):
    major = major_of(node)
    flags = [flag for flag in TIERS[tier] if major > 22 or "maglev" not in flag]
    profile = record(tmp_path, node, *flags, KNOWN, 0.3, "chain")
    check_chain(profile, has_leaf_lines=(tier, major) != ("maglev", 24))


def test_a_callback_stands_on_the_native_code_that_called_it(profile):
    for sample in within(profile, "revive", "spin"):
        assert work_names(sample) == ["revive", "reviver", "spin"]
        between = sample.names[sample.names.index("reviver") : sample.names.index("revive")]
        assert any("Execution::Call" in name for name in between), sample.names


def test_native_code_and_the_collector_stand_on_their_callers(profile):
    hashing = [s for s in profile.samples if any("Hash::HashUpdate" in name for name in s.names)]
    assert count(s for s in hashing if "digest" in s.names) >= max(50, 0.95 * count(hashing))
    collecting = [s for s in profile.samples if any("Heap::CollectGarbage" in n for n in s.names)]
    assert count(s for s in collecting if "repeat" in s.names) >= max(5, 0.5 * count(collecting))
    within(profile, "match", "[regular expression]")


def test_a_deep_stack_has_all_its_frames(profile):
    for sample in within(profile, "deep", "spin"):
        if all(frame.line for frame in work_frames(sample)[:-1]):
            assert work_names(sample) == ["deep", *["descend"] * 301, "spin"]


def test_a_function_with_many_variables_has_its_name_and_line(profile):
    found = {
        (frame.name, frame.file, frame.start_line, frame.line)
        for sample in within(profile, "crowded", "spin")
        for frame in work_frames(sample)[:1]
        if frame.line
    }
    assert found == {("crowded", "/crowded.js", 11, 13)}


def test_a_deoptimized_frame_has_its_line_and_what_it_inlined(profile):
    samples = within(profile, "upset", "spin")
    expected = [("swallowed", LINES["swallowed"], True), ("hopeful", LINES["hopeful"], False)]
    exact = [
        sample
        for sample in samples
        if [
            (f.name, f.line, f.inlined) for f in sample.frames if f.name in ("swallowed", "hopeful")
        ]
        == expected
    ]
    assert count(exact) >= 0.8 * count(samples)


def test_functions_keep_their_names_while_coverage_is_collected(node, tmp_path):
    """Up to Node 20, they then reach their script through a DebugInfo."""
    profile = record(tmp_path, "env", f"NODE_V8_COVERAGE={tmp_path}", node, KNOWN, 0.1, "revive")
    for sample in within(profile, "revive", "spin"):
        assert work_names(sample) == ["revive", "reviver", "spin"]


def test_webassembly_has_the_names_of_its_own_module(profile):
    for work, name in (("wasm", "a"), ("other_wasm", "b")):
        outer = [work, f"enter_{name}", "wasm-function[2]"]
        for sample in within(profile, work, f"count_{name}", at_least=3):
            assert work_names(sample) == [*outer, f"count_{name}"]
        for sample in within(profile, work, "back"):
            names = [name for name in work_names(sample) if name != "wasm-function[2]"]
            assert names[:3] == [*outer[:2], "back"]


def test_code_that_moves_or_is_freed_does_not_lend_its_name(node, tmp_path):
    flags = ["--expose-gc", "--stress-compaction"]
    profile = record(tmp_path, node, *flags, KNOWN, 1, "reuse")
    for own, other in ("ab", "ba"):
        within(profile, f"in_{own}", f"outer_{own}")
        for sample in samples_in(profile, f"in_{own}"):
            assert not {f"inner_{other}", f"outer_{other}"} & set(sample.names)
            for frame in sample.frames:
                assert frame.file != f"/{other}.js"
                if frame.name == f"inner_{own}":
                    assert frame.line in (0, 2, 3, 4)


def test_a_worker_thread_in_a_container_has_its_frames(node, tmp_path):
    profile = record(tmp_path, *OWN_PID_NAMESPACE, node, KNOWN, 0.3, "worker", "revive")
    check_chain(profile, has_leaf_lines=major_of(node) != 24)
    within(profile, "revive", "reviver")


@pytest.mark.slow
def test_an_isolate_stands_on_the_one_that_runs_it(tmp_path):
    prefix = conda_environment("node22", ["nodejs=22"])
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{prefix}/include/node", "-o", "isolate.node"]
    subprocess.run(["g++", *flags, PROGRAMS / "node_isolate.cc"], cwd=tmp_path, check=True)
    inner = "(function guest() { for (let i = 0; i < 2e9; i++); })()"
    script = f"(function host() {{ require('./isolate.node').run('{inner}'); }})()"
    samples = samples_in(record(tmp_path, prefix / "bin/node", "-e", script, cwd=tmp_path), "guest")
    assert count(sample for sample in samples if "host" in sample.names) >= 0.5 * count(samples)


@pytest.mark.slow
def test_the_daemon_has_them_too(node, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=99)
        host.run(node, KNOWN, 3, "chain")
        daemon.stop()
        check_chain(max(daemon.profiles(), key=lambda p: p.total()), has_leaf_lines=False)


@pytest.mark.slow
def test_later_processes_have_frames_from_their_first_sample(node, tmp_path):
    script = f"$0 {KNOWN} 0.1 revive; for i in 1 2 3 4 5 6; do $0 {KNOWN} 0.01 crowded; done"
    within(record(tmp_path, "sh", "-c", script, node), "crowded", "spin")


@pytest.mark.slow
def test_a_wait_that_began_earlier_has_frames(node, tmp_path):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen([node, KNOWN, "0", "wait"], **pipes) as process:
        process.stdout.readline()
        profile = record(tmp_path, flags=["--off-cpu", "-p", process.pid, "-d", "1500ms"])
    assert any("repeat" in s.names and work_names(s) == ["wait"] for s in profile.samples)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "function"),
    [("--off-cpu", "nap"), ("--probe=/lib/x86_64-linux-gnu/libc.so.6:access", "existsSync")],
)
def test_other_kinds_of_profile_have_frames(node, flag, function, tmp_path):
    """libuv may keep no frame pointer."""
    path = tmp_path / "out.pb.gz"
    profd("record", flag, "-o", path, "--", node, KNOWN, 0.1, "poll")
    for sample in within(read_profile(path), "poll", function):
        assert work_names(sample)[0] == "poll"


@pytest.mark.slow
def test_an_unknown_version_is_named_once_and_keeps_its_perf_map(tmp_path):
    prefix = conda_environment("node22", ["nodejs=22"])
    (library,) = prefix.glob("lib/libnode.so.*")
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    shutil.copy(prefix / "bin/node", tmp_path / "bin")
    (tmp_path / "lib" / library.name).write_bytes(
        library.read_bytes().replace(b"v8dbg_type_Script__", b"v8dbg_type_Scrapt__")
    )
    script = f'echo $$ >pid; LD_LIBRARY_PATH={prefix}/lib exec bin/node --perf-basic-prof "$@"'
    command = ["sh", "-c", script, "-", KNOWN, 0.3, "revive"]
    path = tmp_path / "out.pb.gz"
    messages = profd("record", "-F", 999, "-o", path, "--", *command, cwd=tmp_path).stderr
    Path(f"/tmp/perf-{int((tmp_path / 'pid').read_text())}.map").unlink()
    assert messages.count("V8 12.4") == 1 and "--perf-basic-prof" in messages
    samples_in(read_profile(path), "spin")
