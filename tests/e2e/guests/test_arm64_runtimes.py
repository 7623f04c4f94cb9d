"""Each runtime's program of known calls in an arm64 guest, with the checks of its own tests.

One guest records the runs that are selected, so `-k ruby` waits only for Ruby's.
"""

import shlex
from dataclasses import replace

import pytest
import test_dotnet as dotnet
import test_erlang as erlang
import test_java_virtual as virtual
import test_lua as lua
import test_luajit as luajit
import test_node as node
import test_perl as perl
import test_php as php_jit
import test_php_frames as php
import test_ruby as ruby
from python_stacks import PROGRAMS

from support import dotnet_arm64
from support.arm64 import PROFD_ARM64, cross_build, libraries, sysroot
from support.dotnet import SETTINGS, SOURCE
from support.guest import run_in_guest, unpacked_root
from support.java import build_programs, java_home
from support.known_calls import assert_calls_are_known
from support.names import run
from support.pprof import read_profile
from support.recording import samples_in

pytestmark = pytest.mark.slow

# Debian 12's, and those of Debian 13 and 14 that differ much.
PACKAGES = """openjdk-17-jre-headless php8.2-cli php8.2-opcache perl ruby lua5.4 luajit nodejs
    erlang-base libc6-dbg"""
NEWER_PACKAGES = """openjdk-25-jre-headless php8.4-cli php8.4-opcache perl ruby luajit nodejs
    erlang-base libc6-dbg"""
NEWEST_PACKAGES = "perl libc6-dbg"
RECORD_FLAGS = "-F 499 --symbols names --max-cpu 100%"
JAVA_JOBS = "chain shares deep copy dispatch recover indirect allocate".split()


class Java:
    def __init__(self, version, flags):
        self.java = f"/usr/lib/jvm/java-{version}-openjdk-arm64/bin/java {flags}".split()

    def command(self, directory):
        build_programs(directory)
        return [*self.java, "-cp", directory, "demo.KnownCalls", 600, *JAVA_JOBS]

    def check(self, profile):
        for job in JAVA_JOBS:
            samples = [s for s in profile.samples if s.labels["thread_name"] == job]
            whole = [s for s in samples if not s.truncated and "demo.KnownCalls$Job.run" in s.names]
            assert lua.count(whole) >= max(100, 0.9 * lua.count(samples)), job
        assert_calls_are_known(profile)
        for sample in samples_in(profile, "demo.KnownCalls.bottom"):
            assert sample.truncated or sample.names.count("demo.KnownCalls.descend") == 1001


class VirtualThreads(Java):
    def command(self, directory):
        source = PROGRAMS.parent / "java/newer/Virtual.java"
        run(java_home(25) / "bin/javac", "-d", directory, source)
        return [*self.java, "-cp", directory, "demo.Virtual", 3000]

    def check(self, profile):
        virtual.test_a_thread_that_has_yielded_has_its_whole_stack_on_its_carriers(profile)
        virtual.test_frozen_frames_are_those_of_the_thread_at_that_moment(profile)
        virtual.test_a_gap_is_shown_and_counted(profile)


class Php:
    def __init__(self, version, jit=""):
        settings = ["enable_cli=1", "jit_buffer_size=16M", "file_update_protection=0", f"jit={jit}"]
        flags = [f"-dopcache.{setting}" for setting in settings] + ["-dzend_extension=opcache"]
        self.php = [f"php{version}", "-n", *(flags if jit else [])]

    def command(self, directory):
        return [*self.php, php.KNOWN, 0.4, "spin", "chain", "generator", "fiber", "reuse"]

    def check(self, profile):
        php.check_chain(profile)
        php.test_a_generator_stands_on_what_resumed_it(profile)
        php.test_a_fiber_has_its_own_frames(profile, "8.2")
        php.test_freed_code_does_not_lend_its_name(profile)


class PhpStubs(Php):
    def __init__(self, version, jit, work, *settings):
        super().__init__(version, jit)
        self.work, self.settings = work, [f"-dopcache.{setting}" for setting in settings]

    def command(self, directory):
        return [*self.php, *self.settings, PROGRAMS / "php_work.php", self.work, 1]

    def check(self, profile):
        for sample in samples_in(profile, self.work, at_least=100):
            assert sample.truncated or php_jit.callers(sample) == php_jit.CALLERS[2:], sample.names
            assert sample.truncated or not any(map(php_jit.in_jit, sample.frames)), sample.names


class Dotnet:
    def __init__(self, *settings):
        self.settings = [f"{name}={value}" for name, value in SETTINGS.items()] + [*settings]

    def command(self, directory):
        program = dotnet_arm64.build(SOURCE, directory, "-define:TRIMMED")
        works = "Calls Generics Callbacks Handlers".split() + ["Crowded"] * 3
        return ["env", *self.settings, program, 1, *works]

    def check(self, profile):
        dotnet.test_a_chain_is_exact_in_every_tier_and_has_its_lines(profile)
        dotnet.test_a_generic_method_for_a_type_of_the_program_has_the_name_in_its_library(profile)
        dotnet.test_native_frames_stand_between_a_method_and_its_callback(profile)
        dotnet.test_a_catch_block_stands_on_the_throw_and_a_finally_block_is_its_method(profile)
        dotnet.check_freed_code(profile)


class Erlang:
    def command(self, directory):
        erlang.Erlang("debian", directory)
        headers = "-I/usr/lib/erlang/usr/include"
        nif = [headers, PROGRAMS / "known_nif.c", "-o", directory / "known_nif.so"]
        run("aarch64-linux-gnu-gcc", f"--sysroot={sysroot()}", "-O1", "-shared", "-fPIC", *nif)
        works = "chain stale shared collect quick bif match nif dirty deep".split()
        erl = ["/usr/lib/erlang/bin/erl", *erlang.QUIET, "-run", "known_erlang", "main"]
        return ["env", "-C", directory, *erl, 0.3, *works]

    def check(self, profile):
        erlang.check_chain(profile)
        erlang.test_return_addresses_in_a_frame_that_is_not_yet_filled_are_no_callers(profile)
        check_callee = erlang.test_native_frames_stand_on_the_function_that_called_them
        for case in check_callee.pytestmark[0].args[1]:
            check_callee(profile, *case)
        erlang.test_a_shared_routine_counts_for_the_function_that_called_it(profile)
        erlang.test_few_samples_lack_frames(profile)


class Perl:
    def command(self, directory):
        return ["perl", perl.KNOWN, 0.2, "spin", *perl.CHAINS, *["deep", "reuse", "brief"] * 2]

    def check(self, profile):
        for scene in perl.CHAINS:
            perl.check_chain(profile, scene)
        # Perl 5.40 does not export the native functions of the other scenes.
        for scene in ("overloaded", "fetched"):
            perl.test_native_frames_stand_between_the_right_subs(profile, scene)
        perl.test_the_innermost_sub_has_its_line(profile)
        perl.test_a_freed_sub_does_not_lend_its_name(profile)
        # A stack is cut in the longjmp() of newer C libraries.
        whole = replace(profile, samples=[s for s in profile.samples if not s.truncated])
        perl.test_a_sub_never_has_the_line_of_its_caller_or_callee(whole)


class Ruby:
    def __init__(self, build):
        self.build = build

    def command(self, directory):
        works = "spin chain lines threads fibers turns collect reuse workers ractors".split()
        return [*self.build.split(), "--disable-gems", "-W0", ruby.KNOWN, 0.4, *works]

    def check(self, profile):
        ruby.test_a_known_chain_is_exact(profile, self.build)
        ruby.test_the_lines_of_a_long_method_are_exact(profile)
        for kind in ("thread", "ractor"):
            ruby.test_threads_have_their_own_frames(profile, kind)
        ruby.test_a_fiber_has_its_own_frames(profile)
        ruby.test_a_frame_that_is_being_made_does_not_get_the_last_ones_name(profile)
        ruby.test_code_that_is_freed_or_moved_does_not_lend_its_name(profile)
        ruby.test_forked_workers_have_frames(profile)
        samples_in(profile, ruby.COLLECTION)


class Lua:
    def __init__(self, program):
        self.program = program.split()

    def command(self, directory):
        # The aliases take a hundred rounds to show a name.
        works = "chain coroutines event deep inlined busy reuse".split() + ["aliases"] * 5
        return [*self.program, lua.KNOWN, 0.5, *works]

    def check(self, profile):
        samples = profile.samples
        lua.test_a_known_chain_is_exact(samples)
        lua.test_a_coroutine_stands_on_what_resumed_it(samples)
        lua.test_a_metamethod_stands_on_the_line_that_needs_it(samples)
        lua.test_each_function_has_one_name_and_never_that_of_another(samples)
        lua.test_a_deep_stack_is_whole(samples)
        lua.test_a_function_that_a_trace_has_inlined_has_its_frame(samples)
        lua.test_a_sample_between_two_frames_has_no_wrong_one(samples)
        lua.test_freed_code_does_not_lend_its_name(samples)


class LuaTraces:
    def __init__(self, work):
        self.work = work

    def command(self, directory):
        return ["luajit", PROGRAMS / "lua_work.lua", self.work, 1]

    def check(self, profile):
        luajit.assert_true_callers(profile)
        assert profile.total(where=luajit.in_trace) >= 100


class Node:
    def __init__(self, flags=""):
        self.flags = flags.split()

    def command(self, directory):
        works = "chain revive match digest allocate deep crowded wasm other_wasm".split()
        return ["node", *self.flags, node.KNOWN, 0.5, *works]

    def check(self, profile):
        node.check_chain(profile)
        node.test_a_callback_stands_on_the_native_code_that_called_it(profile)
        node.test_native_code_and_the_collector_stand_on_their_callers(profile)
        node.test_a_deep_stack_has_all_its_frames(profile)
        node.test_a_function_with_many_variables_has_its_name_and_line(profile)
        node.test_webassembly_has_the_names_of_its_own_module(profile)


C2 = "-Xbatch -XX:-TieredCompilation -XX:CompileThreshold=1000"
OLDER_RUNS = {
    "java17-interpreter": Java(17, "-Xint"),
    "java17-c1": Java(17, "-Xbatch -XX:TieredStopAtLevel=1"),
    "java17-c2": Java(17, C2),
    "php8.2-tracing": Php("8.2", "tracing"),
    "php8.2-exits": PhpStubs("8.2", "tracing", "exits", "jit_max_side_traces=0"),
    "php8.2-stubs": PhpStubs("8.2", "function", "assignments"),
    "erlang25": Erlang(),
    "dotnet10": Dotnet(),
    "dotnet10-optimized": Dotnet("DOTNET_TieredCompilation=0"),
    "node18": Node(),
    "perl5.36": Perl(),
    "ruby3.1": Ruby("ruby3.1"),
    "lua5.4": Lua("lua5.4"),
    "luajit2022": Lua("luajit"),
    "luajit2022-off": Lua("luajit -joff"),
    "luajit2022-exits": LuaTraces("exits"),
}
NEWER_RUNS = {
    "java25-c2": Java(25, C2),
    "java25-virtual": VirtualThreads(25, "-Xmx256m -Xmn32m"),
    "php8.4-tracing": Php("8.4", "tracing"),
    "node20": Node(),
    "erlang27": Erlang(),
    "perl5.40": Perl(),
    "ruby3.3": Ruby("ruby3.3"),
    "luajit2025": Lua("luajit"),
}
NEWEST_RUNS = {
    "perl5.42": Perl(),
}
RUNS = OLDER_RUNS | NEWER_RUNS | NEWEST_RUNS


def older_root():
    return sysroot(*PACKAGES.split())


def newer_root():
    return unpacked_root("arm64", [*libraries(), *NEWER_PACKAGES.split()], "trixie")


def newest_root():
    return unpacked_root("arm64", [*libraries(), *NEWEST_PACKAGES.split()], "forky")


def recording_command(name, directory):
    (directory / name).mkdir(exist_ok=True)
    record = [PROFD_ARM64, "record", *RECORD_FLAGS.split(), "-o", f"{name}.pb.gz", "--"]
    words = map(str, [*record, *RUNS[name].command(directory / name)])
    return f"{shlex.join(words)} >{name}.log 2>&1 && echo done >>{name}.log\n"


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    cross_build()
    directory = tmp_path_factory.mktemp("arm64")
    tests = [item for item in request.session.items if item.path == request.path]
    selected = [test.callspec.params["name"] for test in tests]
    options = dict(arch="arm64", cpus=1, steady_clock=True, timeout=3600, status=None)
    roots = (OLDER_RUNS, older_root), (NEWER_RUNS, newer_root), (NEWEST_RUNS, newest_root)
    for runs, root in roots:
        if commands := [recording_command(name, directory) for name in selected if name in runs]:
            run_in_guest("".join(commands), directory, root=root(), **options)
    return directory


@pytest.mark.parametrize("name", RUNS)
def test_stacks_are_whole_and_true(results, name):
    log = (results / f"{name}.log").read_text()
    assert log.endswith("done\n"), log
    profile = read_profile(results / f"{name}.pb.gz")
    RUNS[name].check(profile)
    assert profile.share(lambda s: s.truncated) <= 0.01, log
