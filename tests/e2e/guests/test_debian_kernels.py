"""What only another kernel, or one whose settings we may change, can show. One boot serves all."""

import json
import re
import shutil
from dataclasses import replace

import pytest

from support.bpf_workload import PROGRAM, bpf_workload, check_bpf_frames
from support.guest import run_in_guest
from support.pprof import read_profile
from support.recording import samples_in
from support.tour import check_tour, has_mapping

KERNEL = "[kernel.kallsyms]_stext"
# Starting profd takes seconds here, so one recording of the whole guest holds several workloads.
# Under the usual ceiling, that start would have its samples thinned.
SCRIPT = """
trap 'cat *.log' ERR
modprobe loop
grep -w '_stext\\|vfs_statx\\|loop' /proc/kallsyms >kallsyms
cat /sys/module/loop/notes/.note.gnu.build-id >loop.note
truncate -s 1G /tmp/disk
losetup /dev/loop0 /tmp/disk

mkfifo messages ids
"$PROFD" record -a -F 199 --max-cpu 100% -o all.pb.gz 2>messages &
exec 3<messages
grep -qm1 recording <&3
./tour 0.2
./run_bpf busy.bpf 0.5
dd if=/dev/loop0 of=/dev/null bs=1M count=200 iflag=direct
kill $!
cat <&3 >all.log
wait $!

"$CHECKOUT/build/tests/unit/library_library" >library.log 2>&1 || true
"$PROFD" record --maps query -p $$ -d 100ms -o query.pb.gz 2>query.log || echo failed >>query.log
# With a name to look for, the programs take their longest paths.
brief="$PROFD record --symbols none -o /dev/null -d 100ms"
./tour 100 &
$brief --wall --wakers --name tour 2>waits.log || true
$brief --memory --name tour 2>pages.log || true
$brief --event faults --name tour 2>events.log || true
kill $!
$brief --probe ./tour:main -- ./tour 0.01 2>calls.log || true
"$PROFD" record --heap --symbols none -o /dev/null -- dd bs=32M if=/dev/null 2>heap.log || true

./run_bpf busy.bpf 100 >ids &
read -r id _ <ids
echo 2 >/proc/sys/kernel/kptr_restrict
busy=$!
kill -STOP $busy
"$PROFD" record -F 199 --max-cpu 100% --symbols names -p $busy -d 500ms -o hidden.pb.gz \
    2>messages &
exec 3<messages
grep -qm1 recording <&3
kill -CONT $busy
cat <&3 >hidden.log
wait $!
kill -STOP $busy
"$PROFD" progs --json --instructions "$id" >hidden.json
"""


@pytest.fixture(scope="module", params=["6.1", pytest.param("6.12", marks=pytest.mark.slow)])
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def results(kernel, compiled, tmp_path_factory):
    directory = tmp_path_factory.mktemp("guest")
    for program in [compiled("tour.c", "-fomit-frame-pointer"), *bpf_workload(compiled)]:
        shutil.copy(program, directory)
    run_in_guest(SCRIPT, directory, kernel=kernel, cpus=1, steady_clock=True)
    return directory


@pytest.fixture(scope="module")
def whole_guest(results):
    return read_profile(results / "all.pb.gz")


def part_of(profile, comm):
    return replace(profile, samples=[s for s in profile.samples if s.labels["comm"] == comm])


def frames_in(profile, mapping):
    frames = (frame for sample in profile.samples for frame in sample.frames)
    return [frame for frame in frames if frame.mapping and frame.mapping.file == mapping]


def test_stacks_are_whole_and_true(whole_guest):
    check_tour(part_of(whole_guest, "tour"))


def test_a_kernel_thread_has_its_kernel_stack_and_no_user_frames(whole_guest):
    # The loop device's worker runs on the page tables of dd, which it has just displaced.
    samples = samples_in(whole_guest, "loop_process_work")
    for sample in samples:
        assert sample.labels["comm"].startswith("kworker/")
        assert "exe" not in sample.labels
        assert all(frame.mapping.file in (KERNEL, "[loop]") for frame in sample.frames)
        assert {"worker_thread", "kthread"} <= set(sample.names)
        assert sample.names[-1].startswith("ret_from_fork")


def test_a_running_process_is_read_with_or_without_the_ioctl(kernel, results):
    profile = read_profile(results / "hidden.pb.gz")
    assert profile.share(lambda sample: "main" in sample.names) > 0.9
    log = (results / "query.log").read_text()
    assert ("PROCMAP_QUERY" in log and "failed" in log) == (kernel == "6.1"), log


@pytest.mark.parametrize("source", ["waits", "pages", "events", "calls", "heap"])
def test_the_programs_of_each_source_fit_the_kernels_bpf_stack(results, source):
    assert "0 lost" in (results / f"{source}.log").read_text()


def test_the_library_passes_its_tests(results):
    log = (results / "library.log").read_text()
    assert "PASSED" in log and "FAILED" not in log, log


def test_kernel_addresses_do_not_give_away_kaslr(results, whole_guest):
    lines = (results / "kallsyms").read_text().splitlines()
    real = {line.split()[2]: int(line.split()[0], 16) for line in lines}
    frames = frames_in(whole_guest, KERNEL)
    assert {frame.mapping.start for frame in frames} == {0xFFFFFFFF81000000}
    offsets = [frame.offset for frame in frames if frame.name == "vfs_statx"]
    assert offsets
    assert all(-16 <= offset - (real["vfs_statx"] - real["_stext"]) < 1024 for offset in offsets)


def test_modules_have_names_and_build_ids(results, whole_guest):
    frames = frames_in(whole_guest, "[loop]")
    rows = map(str.split, (results / "kallsyms").read_text().splitlines())
    assert frames
    assert {frame.name for frame in frames} <= {row[2] for row in rows if row[3:] == ["[loop]"]}
    assert frames[0].mapping.start == 0xFFFFFFFFC0000000
    assert frames[0].mapping.build_id == (results / "loop.note").read_bytes()[16:].hex()


def test_bpf_programs_have_names_and_lines(whole_guest):
    check_bpf_frames(part_of(whole_guest, "run_bpf"))


def test_hidden_addresses_stay_hidden_and_that_is_said_once(results):
    assert len(re.findall("kptr_restrict", (results / "hidden.log").read_text())) == 1
    profile = read_profile(results / "hidden.pb.gz")
    assert profile.share(lambda s: has_mapping(s, "[kernel]") and "syscall" in s.names) > 0.5
    frames = (frame for sample in profile.samples for frame in sample.frames)
    assert {frame.address for frame in frames if frame.address >> 63} == {0xFFFFFFFF80000000}

    (program,) = json.loads((results / "hidden.json").read_text())
    assert (program["name"], program["nr_jited_ksyms"]) == (PROGRAM, 2)
    assert program["jited_ksyms"] is None and "jited_prog_insns" not in program
