"""Wall time, tasks and trace ids on Debian's kernels for x86-64 and arm64."""

import shutil
from itertools import pairwise

import pytest

from support.each_guest import GUESTS, compile_for, run_on
from support.names import PROGRAMS, go_build
from support.pprof import read_profile
from support.profd import ROOT, profd
from support.recording import samples_in
from support.tasks import GO_SOURCE, PYTHON_SOURCE
from support.wall import time_by, time_in, waker

pytestmark = pytest.mark.slow

SCRIPT = """
record="$PROFD record --max-cpu 100% --symbols names"
$record --wall --wakers -o phases.pb.gz -- ./phases 2000 >phases.times
$record --probe ./slow_requests:handle --slower-than 140ms -o slow.pb.gz -- ./slow_requests 100

echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p /sys/fs/cgroup/pod/container
echo +cpu >/sys/fs/cgroup/pod/cgroup.subtree_control
echo 20000 100000 >/sys/fs/cgroup/pod/cpu.max
$record --wall -o limited.pb.gz -- \
    bash -c 'echo 0 >/sys/fs/cgroup/pod/container/cgroup.procs && exec ./known_waits serving 400'
grep -oP 'throttled_usec \\K.*' /sys/fs/cgroup/pod/cpu.stat >limited.kernel

play() {
    coproc exec "${@:2}"
    read -r _ <&"${COPROC[0]}"
    exec 3< <($record --wall -p "$COPROC_PID" -o "$1.pb.gz" 2>&1)
    grep -qm1 recording <&3
    # The emulator takes seconds over the program's file.
    sleep 10
    echo >&"${COPROC[1]}"
    while read -r line <&"${COPROC[0]}" && [ "$line" != done ]; do echo "$line"; done >"$1.times"
    pid=$COPROC_PID
    echo >&"${COPROC[1]}"
    cat <&3 >"$1.log"
    wait "$pid"
}
play goroutines ./waits waits 4s
play asyncio python3 awaits.py waits 4

$record -o labels.pb.gz -- ./labels 8
$record -o own.pb.gz -- ./server 5 checkout
for library in ./*.so; do
    $record -o "$library.pb.gz" -- ./opener 6 checkout "$library"
done
"""
TLS_MODELS = {
    "amd64": ["-mtls-dialect=gnu", "-mtls-dialect=gnu2"],
    "arm64": ["-mtls-dialect=trad", "-mtls-dialect=desc"],
}


@pytest.fixture(scope="module", params=GUESTS, ids="-".join)
def results(request, tmp_path_factory):
    (arch, kernel), directory = request.param, tmp_path_factory.mktemp("guest")
    for name in ["phases", "slow_requests", "known_waits"]:
        compile_for(arch, f"{name}.c", directory / name)
    include = f"-I{ROOT}/include"
    compile_for(arch, "traces/server.c", directory / "server", include)
    compile_for(arch, "traces/server.c", directory / "opener", "-DIN_LIBRARY")
    for name, model in zip(["general", "descriptor"], TLS_MODELS[arch], strict=True):
        flags = [include, "-shared", "-fPIC", model]
        compile_for(arch, "traces/tracer.c", directory / f"{name}.so", *flags)
    for source in [GO_SOURCE, PROGRAMS / "traces/labels.go"]:
        go_build([source], directory / source.stem, "-ldflags=-s -w", GOARCH=arch)
    shutil.copy(PYTHON_SOURCE, directory)
    run_on(arch, kernel, SCRIPT, directory)
    return directory


def test_each_phase_has_its_time_and_each_wait_its_waker(results):
    profile = read_profile(results / "phases.pb.gz")
    times = map(int, (results / "phases.times").read_text().split())
    phases = ["first_work", "take_nap", "want_lock", "second_work"]
    for function, (start, end) in zip(phases, pairwise(times), strict=True):
        assert time_in(profile, function) == pytest.approx(end - start, rel=0.05)
    for function, ended_by in [("want_lock", "hold_lock"), ("take_nap", "[interrupt]")]:
        assert time_in(profile, function, woken_by=ended_by) > 0.9 * time_in(profile, function)
    assert {sample.names[0] for sample in profile.samples if waker(sample)} == {"try_to_wake_up"}
    table = profd("report", results / "phases.pb.gz").stdout
    assert "sleeping: lock" in table and "sleeping: timer" in table


def test_slow_calls_are_found(results):
    profile = read_profile(results / "slow.pb.gz")
    assert len(time_by(profile, "call")) >= 2
    assert time_in(profile, "await_cache") > 0.25e9


def test_the_limit_of_a_cgroups_parent_throttles_as_cpu_stat_says(results):
    throttled = 1000 * int((results / "limited.kernel").read_text())
    profile = read_profile(results / "limited.pb.gz")
    assert time_in(profile, state="throttled") == pytest.approx(throttled, rel=0.1)


@pytest.mark.parametrize("name", ["goroutines", "asyncio"])
def test_tasks_get_the_time_that_they_wait(results, name):
    profile = read_profile(results / f"{name}.pb.gz")
    measured = {}
    for function, seconds in map(str.split, (results / f"{name}.times").read_text().splitlines()):
        measured[function] = measured.get(function, 0) + float(seconds) * 1e9
    assert len(measured) >= 6
    # Polls are far apart in an emulator.
    for function, time in measured.items():
        assert time_in(profile, function) == pytest.approx(time, rel=0.25), function


@pytest.mark.parametrize("name", ["own", "general.so", "descriptor.so"])
def test_samples_have_the_trace_of_their_thread(results, name):
    samples = samples_in(read_profile(results / f"{name}.pb.gz"), "handle_odd")
    ids = [int(sample.labels["trace_id"], 16) for sample in samples if "trace_id" in sample.labels]
    assert len(ids) >= 10 and all(each % 2 for each in ids)


def test_samples_have_the_labels_of_their_goroutine(results):
    profile = read_profile(results / "labels.pb.gz")
    assert any(s.labels.get("route") == "/cart" for s in samples_in(profile, "main.traced"))
    assert not any("route" in sample.labels for sample in samples_in(profile, "main.plain"))
