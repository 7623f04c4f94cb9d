"""Programs that others wrote have whole stacks, and the shares that other profilers find."""

from collections import Counter

import pytest
import real_programs as real
import test_erlang
import test_lua
import test_perl
import test_ruby
from python_stacks import has_whole_python_stack, runs_python

from support.recording import samples_in

pytestmark = pytest.mark.slow
NODES = ["installed", "18", "20", "22", "24", "25", "26"]
ERLANGS = ["debian", "26", "27", "28", "29"]


def test_pythons_library_has_whole_stacks(tmp_path):
    profile = real.python_library(tmp_path, "debian").profile
    assert profile.total(where=has_whole_python_stack) >= 0.99 * profile.total(where=runs_python)


@pytest.mark.parametrize("version", ["17", "21", "25"])
def test_javac_has_whole_stacks(version, tmp_path):
    run = real.javac(tmp_path, version)
    assert run.whole >= 0.99 and run.lacking <= 0.01


@pytest.mark.parametrize("version", NODES)
def test_the_typescript_compiler_has_whole_stacks(version, tmp_path):
    run = real.typescript(tmp_path, version)
    assert run.whole >= 0.99
    samples_in(run.profile, "checkSourceFile", 100)


@pytest.mark.parametrize("build", [*test_ruby.QUICK_BUILDS, "3.3 --yjit", "3.4 stripped --yjit"])
def test_rdoc_has_whole_stacks(build, tmp_path):
    run = real.rdoc(tmp_path, build)
    assert run.profile.share(lambda s: "RDoc::RDoc#document" in s.names) >= 0.7
    assert run.whole >= 0.99 and run.profile.share(test_ruby.has_compiled_code) <= 0.01


def test_twig_has_whole_stacks(tmp_path):
    run = real.twig(tmp_path, "php")
    assert run.whole >= 0.99
    samples_in(run.profile, "Twig\\Template::render", 100)


@pytest.mark.parametrize("version", ["8", "9", "10"])
def test_roslyn_has_whole_stacks(version, tmp_path):
    run = real.roslyn(tmp_path, version)
    assert run.whole >= 0.99
    samples_in(run.profile, "Microsoft.CodeAnalysis.CSharp.MethodCompiler.CompileMethod", 100)


def test_perltidy_has_whole_stacks(tmp_path):
    profile = real.perltidy(tmp_path, "perl").profile
    assert profile.share(lambda s: not s.truncated and test_perl.LOOP not in s.names) >= 0.99


@pytest.mark.parametrize("version", [*test_lua.BOTH, "luajit -joff", *test_lua.CONDA])
def test_luacheck_has_whole_stacks(version, tmp_path):
    """The first run makes the interpreter known. Starting and closing need no Lua frames."""
    command = " ".join(map(str, real.checking(version)))
    script = f"{command} 0.1; sleep 0.5; exec {command} 3"
    samples = real.run("luacheck", tmp_path, "sh", "-c", script).profile.samples
    ((pid, _),) = Counter(sample.labels["pid"] for sample in samples).most_common(1)
    own, count = [sample for sample in samples if sample.labels["pid"] == pid], test_lua.count
    in_lua = [s for s in own if s.truncated or sum("pcall" in name for name in s.names) > 1]
    assert (
        count(filter(real.has_whole_lua_stack, in_lua)) >= 0.99 * count(in_lua) > 0.9 * count(own)
    )


@pytest.mark.parametrize("version", [*ERLANGS, "rbp"])
def test_the_erlang_compiler_has_whole_stacks_with_lines(version, tmp_path):
    run = real.erlang_compiler(tmp_path, version)
    frames = (frame for sample in run.profile.samples for frame in sample.frames)
    passes = [frame for frame in frames if frame.name.startswith("beam_ssa_type:")]
    with_line = sum(f.file.endswith("beam_ssa_type.erl") and f.line > 0 for f in passes)
    assert run.whole >= 0.99 and run.profile.share(test_erlang.lacks_frames) <= 0.02
    assert with_line >= 0.99 * len(passes)


@pytest.mark.parametrize(
    ("compare", "version", "functions"),
    [
        (real.beside_py_spy, "debian", 50),
        (real.beside_flight_recorder, "21", 1000),
        *((real.beside_cpu_prof, version, 500) for version in NODES),
        (real.beside_stackprof, "debian", 100),
        (real.beside_excimer, "php", 30),
        (real.beside_nytprof, "perl", 300),
        (real.beside_jit_profile, "luajit -joff", 50),
        (real.beside_jit_profile, "luajit -jon", 50),
        *((real.beside_perf_map, version, 300) for version in ERLANGS),
    ],
)
def test_each_share_is_within_five_points_of_the_peers(compare, version, functions, tmp_path):
    comparison = compare(tmp_path, version)
    assert len(comparison.gaps) > functions and comparison.widest <= 0.05, str(comparison)
