"""Resident memory on Debian's kernels for x86-64 and arm64, with swap and large folios."""

import pytest

from support.each_guest import GUESTS, compile_for, run_on
from support.memory import mebibytes
from support.pprof import read_profile

pytestmark = pytest.mark.slow

SCRIPT = """
modprobe zram
echo 512M >/sys/block/zram0/disksize
mkswap /dev/zram0 >/dev/null
swapon /dev/zram0
huge=/sys/kernel/mm/transparent_hugepage
record="$PROFD record --memory --max-cpu 100% --symbols names"

watch() {
    name=$1
    shift
    coproc ./memory_steps keep_small=20 wait "$@" wait
    read -r pid <&"${COPROC[0]}"
    exec 3< <($record -p "$pid" -o "$name.pb.gz" 2>&1)
    grep -qm1 recording <&3
    echo >&"${COPROC[1]}"
    read -r _ <&"${COPROC[0]}"
    grep -oP '^(RssAnon|VmSwap):\\s+\\K\\d+' "/proc/$pid/status" >"$name.kernel"
    kill -INT $!
    cat <&3 >"$name.log"
    kill "$pid"
    wait "$pid" || true
}

echo never >$huge/enabled
watch small keep=64 churn=32 move=80 discard=16 keep_populated=16
watch swapped keep=64 swap_out=48 rewrite=16
echo always >$huge/enabled
watch huge keep=64 discard=15
echo never >$huge/enabled
[ ! -e $huge/hugepages-64kB ] || echo always >$huge/hugepages-64kB/enabled
watch folios keep=64 discard=15
$record -o ended.pb.gz -- ./memory_steps keep=64 churn=32

swapoff /dev/zram0
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/small
echo 120M >/sys/fs/cgroup/small/memory.max
exec 3< <("$PROFD" run --dir /tmp/store --memory --max-cpu 100% 2>&1)
grep -qm1 "sampling at" <&3
(
    echo 0 >/sys/fs/cgroup/small/cgroup.procs
    exec ./memory_steps keep_small=20 churn=32 keep=400
) || true
grep -m1 -A1 "OOM killer" <&3 >oom.log
kill $!
cat <&3 >>oom.log
shopt -s globstar
cp /tmp/store/**/oom_*.pb.gz oom.pb.gz
"""


@pytest.fixture(scope="module", params=GUESTS, ids="-".join)
def results(request, tmp_path_factory):
    (arch, kernel), directory = request.param, tmp_path_factory.mktemp("guest")
    compile_for(arch, "memory_steps.c", directory / "memory_steps")
    run_on(arch, kernel, SCRIPT, directory)
    return directory


@pytest.mark.parametrize(
    ("name", "kept"), [("small", 48), ("swapped", 64), ("huge", 49), ("folios", 49)]
)
def test_what_is_held_has_its_owner_and_the_kernels_total(results, name, kept):
    profile = read_profile(results / f"{name}.pb.gz")
    resident, swapped = (int(k) / 1024 for k in (results / f"{name}.kernel").read_text().split())
    assert mebibytes(profile) == pytest.approx(resident + swapped, rel=0.01)
    assert mebibytes(profile, "keep") == pytest.approx(kept, rel=0.1)
    assert mebibytes(profile, "keep", "alloc_space") == pytest.approx(64, rel=0.1)
    assert mebibytes(profile, "churn") == mebibytes(profile, "rewrite", "alloc_space") == 0
    assert (swapped > 30) == (name == "swapped")


def test_a_command_is_shown_as_it_was_at_its_end(results):
    profile = read_profile(results / "ended.pb.gz")
    assert mebibytes(profile, "keep") == pytest.approx(64, rel=0.1)
    assert mebibytes(profile, "churn") == 0


def test_the_oom_killer_leaves_a_profile(results):
    profile = read_profile(results / "oom.pb.gz")
    assert mebibytes(profile, "keep") == pytest.approx(99, rel=0.2)
    assert mebibytes(profile, "churn") == 0
    assert "keep < take_steps" in (results / "oom.log").read_text()
