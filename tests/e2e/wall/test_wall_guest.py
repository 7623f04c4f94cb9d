"""Wall time on Debian's kernels for x86-64 and arm64, which throttle in other ways."""

from itertools import pairwise

import pytest

from support.each_guest import GUESTS, compile_for, run_on
from support.pprof import read_profile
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
"""


@pytest.fixture(scope="module", params=GUESTS, ids="-".join)
def results(request, tmp_path_factory):
    (arch, kernel), directory = request.param, tmp_path_factory.mktemp("guest")
    for name in ["phases", "slow_requests", "known_waits"]:
        compile_for(arch, f"{name}.c", directory / name)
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


def test_slow_calls_are_found(results):
    profile = read_profile(results / "slow.pb.gz")
    assert len(time_by(profile, "call")) >= 2
    assert time_in(profile, "await_cache") > 0.25e9


def test_the_limit_of_a_cgroups_parent_throttles_as_cpu_stat_says(results):
    throttled = 1000 * int((results / "limited.kernel").read_text())
    profile = read_profile(results / "limited.pb.gz")
    assert time_in(profile, state="throttled") == pytest.approx(throttled, rel=0.1)
