"""Fibers and Go's switches between stacks, in an arm64 guest."""

import pytest

from support.arm64 import PROFD_ARM64, cross_build
from support.debian import DEBIAN_12
from support.fibers import boost_flags, check_greenlets, count_cut_fibers
from support.go_stacks import CALLBACK_SOURCES, CALLBACKS, check_callbacks
from support.guest import run_in_guest
from support.names import GO_TOOLCHAINS, PROGRAMS, go_build, run
from support.pprof import read_profile
from support.recording import from_frame, samples_in

pytestmark = pytest.mark.slow

WORK = "leaf clock garbage growth scheduler signals"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root, directory = cross_build(), tmp_path_factory.mktemp("arm64")
    compiler = ["aarch64-linux-gnu-gcc", f"--sysroot={root}"]
    source = PROGRAMS / "record/fibers.c"
    run(
        *compiler,
        "-O2",
        "-fomit-frame-pointer",
        source,
        *boost_flags(DEBIAN_12),
        "-o",
        directory / "fibers",
    )
    commands = {name: f"./fibers {name} 300 400" for name in ("ucontext", "boost")}
    commands["greenlets"] = f"python3 {PROGRAMS}/record/greenlets.py 5000"
    for go in GO_TOOLCHAINS:
        target = dict(go=go, GOARCH="arm64", CC=" ".join(compiler))
        go_build([PROGRAMS / "go_work.go"], directory / f"work-{go}", **target)
        go_build(CALLBACK_SOURCES, directory / f"cgo-{go}", CGO_ENABLED="1", **target)
        commands[f"work-{go}"] = f"./work-{go} {WORK}"
        for kind in CALLBACKS:
            commands[f"{kind}-{go}"] = f"./cgo-{go}" + f" {kind}" * (8 if kind == "signal" else 2)
    record = f"{PROFD_ARM64} record -F 999 --max-cpu 100% --symbols names"
    script = "".join(
        f"{record} -o {name}.pb.gz -- {command} >/dev/null\n" for name, command in commands.items()
    )
    options = dict(arch="arm64", root=root, cpus=1, steady_clock=True, timeout=3600)
    run_in_guest(script, directory, **options)
    return lambda name: read_profile(directory / f"{name}.pb.gz")


@pytest.mark.parametrize("library", ["ucontext", "boost"])
def test_a_deep_fiber_is_whole(results, library):
    assert count_cut_fibers(results(library), library, 400) <= 3


def test_a_greenlet_has_only_its_own_frames(results):
    check_greenlets(results("greenlets"))


@pytest.mark.parametrize("go", GO_TOOLCHAINS)
@pytest.mark.parametrize("kind", CALLBACKS)
def test_a_callback_sits_on_its_c_and_go_callers(results, go, kind):
    check_callbacks(results(f"{kind}-{go}"), kind)


@pytest.mark.parametrize("go", GO_TOOLCHAINS)
@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ("runtime.walltime", "main.readsClock"),
        ("runtime.gcBgMarkWorker.func2", "runtime.gcBgMarkWorker"),
        ("runtime.copystack", "runtime.morestack"),
        ("runtime.sigtramp", "main.signalsItself"),
    ],
)
def test_stacks_go_on_across_the_runtimes_own(results, go, inner, outer):
    samples = samples_in(results(f"work-{go}"), inner, at_least=10)
    reaching = [s for s in samples if outer in from_frame(s, inner) and not s.truncated]
    assert all(sample.names[-1] == "runtime.goexit" for sample in reaching)
    assert sum(s.values[0] for s in reaching) > 0.8 * sum(s.values[0] for s in samples)


@pytest.mark.parametrize("go", GO_TOOLCHAINS)
def test_nearly_all_of_gos_stacks_are_whole(results, go):
    assert results(f"work-{go}").share(lambda sample: sample.truncated) < 0.02
