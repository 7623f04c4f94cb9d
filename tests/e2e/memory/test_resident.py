"""`record --memory`."""

import platform
import subprocess
from pathlib import Path

import pytest

from support.memory import MIB, held_by_kernels_count, mebibytes, memory_limit
from support.pprof import read_profile
from support.profd import profd
from support.recording import record, recording

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
FLAGS = ["--memory", "--max-cpu", "100%"]


def near(value):
    return pytest.approx(value, rel=0.1, abs=2)


def go_on(process):
    """Returns the PID of the process that next waits."""
    process.stdin.write(b"\n")
    return int(process.stdout.readline())


@pytest.fixture
def watch(steps, spawn, tmp_path):
    """Records steps of a running process. Gives its profile, and checks the total."""

    def run(*during, before=(), program=steps):
        process = spawn(program, *before, "wait", *during, "wait", **PIPES)
        process.stdout.readline()
        with recording(tmp_path / "out.pb.gz", *FLAGS, "-p", process.pid):
            pid = go_on(process)
        profile = read_profile(tmp_path / "out.pb.gz")
        profile.samples = [sample for sample in profile.samples if sample.labels["pid"] == pid]
        threads = sorted(
            Path(f"/proc/{pid}/task").iterdir(), key=lambda path: path.name == str(pid)
        )
        expected = held_by_kernels_count(threads[0].name)
        assert mebibytes(profile) == pytest.approx(expected, rel=0.01, abs=0.02)
        process.stdin.close()
        return profile

    return run


@pytest.mark.sanitized
def test_the_function_that_keeps_memory_is_told_from_the_one_that_churns(steps, tmp_path):
    profile = record(tmp_path, steps, "churn=300", "keep=200", "churn=300", flags=FLAGS)
    assert profile.sample_types == [("alloc_space", "bytes"), ("inuse_space", "bytes")]
    assert mebibytes(profile, "keep") == near(200)
    assert mebibytes(profile, "churn") == 0
    assert mebibytes(profile, "keep", "alloc_space") == near(200)
    assert mebibytes(profile, "churn", "alloc_space") == near(600)
    assert profile.counter("truncated samples") == profile.counter("lost samples") == 0
    assert all(s.names[-1] == "_start" for s in profile.samples if "keep" in s.names)
    assert any("first code to touch" in comment for comment in profile.comments)


@pytest.mark.sanitized
def test_what_a_process_had_before_is_one_frame(watch):
    profile = watch("keep_small=40", before=["keep=60"])
    assert mebibytes(profile, "keep_small") == near(40)
    assert mebibytes(profile, "[before profiling]") == near(60)
    assert mebibytes(profile, "[before profiling]", "alloc_space") == 0
    assert [s.names for s in profile.samples].count(["[before profiling]"]) == 1


def test_an_idle_process_has_its_total(watch):
    assert mebibytes(watch(before=["keep=30"]), "[before profiling]") == near(30)


@pytest.mark.parametrize("kept", ["keep", "keep_huge", "keep_populated"])
@pytest.mark.parametrize("freed", ["unmap", "discard", "cover"])
def test_memory_that_is_given_back_is_no_longer_held(watch, kept, freed):
    # With memory from before, scaling to the kernel's total cannot hide a free that was missed.
    profile = watch(f"{kept}=100", f"{freed}=61", before=["keep_small=80"])
    assert mebibytes(profile, kept) == pytest.approx(39, abs=6)
    assert mebibytes(profile, "[before profiling]") == near(81)
    assert mebibytes(profile, kept, "alloc_space") == near(100)


def test_a_heap_that_shrinks_is_no_longer_held(watch):
    profile = watch("churn_small=100", before=["keep=50"])
    assert mebibytes(profile, "churn_small", "alloc_space") == near(115)
    assert mebibytes(profile, "churn_small") < 1


@pytest.mark.parametrize(("size", "left"), [(200, 64), (32, 32)])
def test_memory_that_is_moved_keeps_its_owner(watch, size, left):
    profile = watch("keep=64", f"move={size}", before=["keep_small=50"])
    assert mebibytes(profile, "keep") == near(left)
    assert mebibytes(profile, "move") == 0


def test_memory_that_is_moved_can_be_freed(watch):
    assert mebibytes(watch("keep=64", "move=64", "unmap=64", before=["keep_small=70"]), "keep") == 0


def test_a_later_user_of_a_page_does_not_own_it(watch):
    profile = watch("keep=50", "rewrite=50")
    assert mebibytes(profile, "keep") == near(50)
    assert mebibytes(profile, "rewrite", "alloc_space") == 0


def test_a_child_inherits_one_frame_and_owns_what_it_copies(watch):
    profile = watch("keep=80", "branch", "rewrite=30")
    assert mebibytes(profile, "rewrite") == near(30)
    assert mebibytes(profile, "[inherited]") == near(50)


def test_a_parent_that_copies_its_pages_again_and_again_holds_no_more(watch):
    profile = watch(
        "keep=40", "rewrite_beside_children=5", "keep_after_reading=30", before=["keep_small=50"]
    )
    assert mebibytes(profile, "rewrite_beside_children", "alloc_space") == near(100)
    assert mebibytes(profile, "rewrite_beside_children") < 2
    assert mebibytes(profile, "keep") == near(40)
    assert mebibytes(profile, "keep_after_reading") == near(30)


def test_exec_leaves_nothing_of_the_old_program(watch):
    profile = watch("keep=80", "replace", "keep_small=20")
    assert mebibytes(profile, "keep") == 0
    assert mebibytes(profile, "keep", "alloc_space") == near(80)
    assert mebibytes(profile, "keep_small") == near(20)


def test_a_process_is_followed_after_its_first_thread_ends(watch):
    assert mebibytes(watch("keep=30", "leave_to_thread", "keep_small=30"), "keep") == near(30)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 runs i386 programs")
def test_an_i386_process(watch, compiled):
    program = compiled("memory_steps.c", "-m32")
    profile = watch(
        "keep=64", "move=80", "discard=24", "churn=50", before=["keep_small=50"], program=program
    )
    assert mebibytes(profile, "keep") == near(40)
    assert mebibytes(profile, "churn") == 0


def test_a_process_that_frees_without_end_keeps_what_it_holds_elsewhere(watch):
    profile = watch("keep=50", "churn_one_page=150")
    assert mebibytes(profile, "churn_one_page") == 0
    assert mebibytes(profile, "churn_one_page", "alloc_space") == near(150)
    assert mebibytes(profile, "keep") == near(50)


def test_only_the_processes_that_end_with_the_command_are_shown_as_they_were(steps, tmp_path):
    profile = record(
        tmp_path, "sh", "-c", '"$0" keep=40; sleep 1; "$0" keep_small=20; :', steps, flags=FLAGS
    )
    assert mebibytes(profile, "keep") == 0
    assert mebibytes(profile, "keep", "alloc_space") == near(40)
    assert mebibytes(profile, "keep_small") == near(20)


def test_a_command_has_nothing_from_before_profiling(steps, tmp_path):
    # Only a run whose samples fall short of the total has a frame for the rest.
    for _ in range(6):
        profile = record(tmp_path, steps, "keep_small=1", flags=FLAGS)
        assert mebibytes(profile) > 1
        assert mebibytes(profile, "[before profiling]") == 0


def test_recordings_of_two_commands_add_up(steps, tmp_path):
    files = [tmp_path / f"{name}.pb.gz" for name in ("first", "second", "both")]
    for file, step in zip(files, ("keep=60", "keep_small=20"), strict=False):
        profd("record", *FLAGS, "-o", file, "--", steps, step)
    assert profd("report", *files[:2], "-o", files[2]).stderr == ""
    both = read_profile(files[2])
    assert (mebibytes(both, "keep"), mebibytes(both, "keep_small")) == (near(60), near(20))


def test_a_later_recording_of_a_process_replaces_an_earlier_one(steps, spawn, tmp_path):
    process = spawn(steps, "keep=40", "wait", "unmap=30", "wait", **PIPES)
    process.stdout.readline()
    files = [tmp_path / f"{name}.pb.gz" for name in ("first", "second", "both")]
    profd("record", *FLAGS, "-o", files[0], "-d", "100ms", "-p", process.pid)
    go_on(process)
    profd("record", *FLAGS, "-o", files[1], "-d", "100ms", "-p", process.pid)
    for output in [], ["-o", files[2]]:
        assert "later files replace earlier ones" in profd("report", *files[:2], *output).stderr
    assert mebibytes(read_profile(files[2])) == near(10)


def test_a_command_that_runs_out_of_memory_is_shown_as_it_was(steps, tmp_path):
    with memory_limit(50 * MIB) as limited:
        command = [*FLAGS, "-o", tmp_path / "out.pb.gz", "--", *limited, steps, "keep=99"]
        assert "the OOM killer ended 1 of" in profd("record", *command, status=137).stderr
    assert mebibytes(read_profile(tmp_path / "out.pb.gz"), "keep") == near(49)


def test_files_and_shared_memory_do_not_count(tmp_path):
    script = 'head -c 100M /dev/zero >"$0"; sync "$0"; dd if="$0" iflag=nocache count=0; cksum "$0"'
    script += "; head -c 100M /dev/zero >/dev/shm/profd-$$; rm /dev/shm/profd-$$"
    profile = record(tmp_path, "sh", "-c", script, tmp_path / "file", flags=FLAGS)
    assert mebibytes(profile, type="alloc_space") < 5


def test_memory_that_a_system_call_fills_belongs_to_its_caller(tmp_path):
    profile = record(
        tmp_path, "dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1", flags=FLAGS
    )
    assert profile.total("alloc_space", lambda s: "read" in s.names[0]) / 2**20 == near(64)


def test_one_mode_at_a_time():
    result = profd("record", "--memory", "--off-cpu", "--", "true", status=2)
    assert "give only one of --memory and --off-cpu" in result.stderr


def test_the_summary_has_the_largest_stacks_and_the_caveat(steps, tmp_path):
    command = steps, "keep=60", "churn=100", "keep_small=20"
    summary = profd("record", *FLAGS, "-o", tmp_path / "out.pb.gz", "--", *command).stderr
    first, second = summary.split("held at the end; the largest stacks:\n")[1].splitlines()[:2]
    assert "M  keep < take_steps < main" in first
    assert " keep_small < take_steps < main" in second
    assert "under the first code to touch each page" in summary
    assert "had been freed" not in summary


@pytest.mark.parametrize("mode", ["--memory", "--heap"])
def test_the_summary_says_when_a_program_has_freed_everything_at_its_exit(tmp_path, mode):
    command = "/usr/bin/python3", "-c", "kept = [b'x' * (i + 2**22) for i in range(50)]"
    summary = profd("record", mode, "-o", tmp_path / "out.pb.gz", "--", *command).stderr
    assert "had been freed by the end" in summary
