"""Each sample has the names of its own moment and of its own file."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.pprof import read_profile
from support.procfs import open_files
from support.profd import OWN_PID_NAMESPACE, wait_until
from support.recording import cpu_ticks, from_frame, record, recording, samples_in
from support.service import IS_TEST_HOST, Service

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
SAME_BUILD_ID = "-Wl,--build-id=0x1234567890abcdef"


def assert_own_names(profile, *functions):
    """The programs name their thread after the function that they burn their time in."""
    for function in functions:
        for sample in samples_in(profile, function):
            assert sample.labels["thread_name"] == function
            assert not sample.truncated
        of_thread = profile.total(where=lambda s, f=function: s.labels["thread_name"] == f)
        assert profile.total(where=lambda s, f=function: f in s.names) > 0.8 * of_thread


def start_endless(spawn, *command, **options):
    process = spawn(*command, 0, **PIPES, **options)
    assert process.stdout.readline() == b"ready\n"
    return process


def record_for_a_while(tmp_path, process, *flags):
    path = tmp_path / "running.pb.gz"
    with recording(path, "-p", process.pid, "-F", 999, *flags):
        start = cpu_ticks(process.pid)
        wait_until(lambda: cpu_ticks(process.pid) > start + 15)
    return read_profile(path)


@pytest.mark.sanitized
def test_children_of_a_process_that_was_never_sampled_have_names(lives, spawn, tmp_path):
    parent = spawn(lives, "forks", **PIPES)
    with recording(tmp_path / "forks.pb.gz", "-p", parent.pid, "-F", 999):
        parent.communicate(b"\n")
    samples = samples_in(read_profile(tmp_path / "forks.pb.gz"), "in_child", at_least=300)
    assert all(from_frame(s, "in_child")[:3] == ["in_child", "forks", "main"] for s in samples)
    assert len({sample.labels["pid"] for sample in samples}) == 20
    assert {sample.labels["exe"] for sample in samples} == {str(lives)}


@pytest.mark.sanitized
def test_exec_to_a_program_at_the_same_addresses(named, tmp_path):
    first, second = named("first", "-no-pie"), named("other", "-no-pie")
    profile = record(tmp_path, "setarch", "-R", first, 60, second, 60, first, 60)
    assert_own_names(profile, "first", "other")


def test_a_reused_pid_has_its_own_names(named, tmp_path):
    # The PID is reused in the namespace that profd lives in, where a thread of profd's can get it
    # first. So each program writes down the PID that it really has.
    pid, prefix = (30000, []) if IS_TEST_HOST else (500, OWN_PID_NAMESPACE)
    script = f"""for program in $0 $1 $0 $1 $0 $1; do
        echo {pid - 1} > /proc/sys/kernel/ns_last_pid
        sh -c 'echo $$ >> $1/${{0##*/}}.pids; exec $0 30' $program {tmp_path}
    done; true"""
    programs = {name: named(name, "-no-pie") for name in ("first", "other")}
    profile = record(tmp_path, "sh", "-c", script, *programs.values(), prefix=prefix)
    assert_own_names(profile, *programs)
    pids = {
        name: set(map(int, (tmp_path / f"{Path(path).name}.pids").read_text().split()))
        for name, path in programs.items()
    }
    assert pids["first"] & pids["other"]
    assert {name: {s.labels["pid"] for s in samples_in(profile, name)} for name in pids} == pids


@pytest.mark.sanitized
def test_plugins_at_one_address_keep_their_own_names(lives, named, tmp_path):
    plugins = [named(name, "-shared", "-fPIC") for name in ("first", "other")]
    addresses = tmp_path / "addresses"
    profile = record(
        tmp_path, "sh", "-c", f'exec "$@" > {addresses}', "sh", lives, "plugins", *plugins
    )
    assert len(set(addresses.read_text().split())) == 1
    assert_own_names(profile, "first", "other")


@pytest.mark.parametrize("maps", ["auto", "text"])
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_binary_that_left_its_path_keeps_its_names(named, spawn, tmp_path, fate, maps):
    path = shutil.copy(named("first"), tmp_path / "program")
    process = start_endless(spawn, path)
    os.unlink(path)
    if fate == "replaced":
        shutil.copy(named("other"), path)
    profile = record_for_a_while(tmp_path, process, "--maps", maps)
    assert_own_names(profile, "first")
    assert profile.mappings[0].file == str(path)


def test_a_binary_that_is_touched_while_it_runs_gets_its_names_back(named, spawn, tmp_path):
    path = shutil.copy(named("first"), tmp_path / "program")
    # Too large to be copied when it is first seen.
    os.truncate(path, 64 << 20)
    process = start_endless(spawn, path)
    with recording(tmp_path / "touched.pb.gz", "-p", process.pid, "-F", 499) as recorder:
        profd_pid = Service().show("MainPID") if IS_TEST_HOST else recorder.pid
        wait_until(lambda: str(path) in open_files(profd_pid))
        os.utime(path)
        time.sleep(2)
        start = cpu_ticks(process.pid)
        wait_until(lambda: cpu_ticks(process.pid) > start + 30)
    profile = read_profile(tmp_path / "touched.pb.gz")
    samples_in(profile, "first", at_least=100)


def test_a_program_in_a_memfd_has_names(lives, named, tmp_path):
    assert_own_names(record(tmp_path, lives, "from_memfd", named("first"), 150), "first")


def test_so_has_one_that_is_first_sampled_in_the_dynamic_loader(lives, named, tmp_path):
    libraries = subprocess.check_output(["ldd", shutil.which("clang")], text=True).split()
    slow_to_load = next(word for word in libraries if "/libLLVM" in word)
    program = named("first", "-Wl,--no-as-needed", slow_to_load)
    assert_own_names(record(tmp_path, lives, "from_memfd", program, 120), "first")


def test_a_container_has_its_own_file_where_the_host_has_another(named, tmp_path):
    for name in ("lower", "upper", "work", "root"):
        (tmp_path / name).mkdir()
    path = shutil.copy(named("other", "-static"), tmp_path / "program")
    inside = tmp_path / "lower" / path.relative_to("/")
    inside.parent.mkdir(parents=True)
    shutil.copy(named("first", "-static"), inside)
    shutil.copy("/bin/busybox", tmp_path / "lower/sh")
    runs = "; ".join([f"{path} 4"] * 60 + [f"{path} 300", "true"])
    script = (
        "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay root && "
        f"cd root && mkdir old && pivot_root . old && exec /sh -c '{runs}'"
    )
    container = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script]
    profile = record(tmp_path, *container, cwd=tmp_path)
    assert_own_names(profile, "first")
    assert len({sample.labels["pid"] for sample in samples_in(profile, "first")}) > 50
    assert not any("other" in sample.names for sample in profile.samples)


@pytest.mark.parametrize("flag", ["-Wl,--build-id", SAME_BUILD_ID, "-Wl,--build-id=none"])
@pytest.mark.parametrize("copy", ["cp", "cp --preserve=timestamps"])
def test_a_binary_overwritten_in_place_has_its_own_names_each_run(named, tmp_path, flag, copy):
    builds = named("first", flag), named("other", flag)
    script = f"for build; do {copy} $build program; ./program 250; done"
    profile = record(tmp_path, "sh", "-c", script, "sh", *builds, cwd=tmp_path, frequency=499)
    assert_own_names(profile, "first", "other")


def test_a_thread_that_outlives_the_main_thread_has_whole_stacks(stacks, spawn, tmp_path):
    process = spawn(stacks, "without_main_thread", 60000)
    wait_until(lambda: "zombie" in Path(f"/proc/{process.pid}/status").read_text())
    profile = record_for_a_while(tmp_path, process)
    assert profile.share(lambda s: "in_thread" in s.names and not s.truncated) == 1


@pytest.mark.sanitized
@pytest.mark.parametrize("maps", ["auto", "text"])
@pytest.mark.parametrize("name", ["with some  spaces", "new\nline", "not (deleted)"])
def test_odd_paths_and_thread_names_give_a_valid_profile(named, spawn, tmp_path, name, maps):
    path = shutil.copy(named("first"), tmp_path / name)
    environment = {"THREAD_NAME": "fourteen-bytesé"}
    profile = record_for_a_while(
        tmp_path, start_endless(spawn, path, env=environment), "--maps", maps
    )
    assert profile.mappings[0].file == str(path)
    for sample in samples_in(profile, "first"):
        assert sample.labels["thread_name"] == "fourteen-bytes\ufffd"
        assert sample.labels["exe"] == str(path)


def test_a_mapped_file_that_is_truncated_costs_only_its_own_frames(lives, named, tmp_path):
    plugin = shutil.copy(named("first", "-shared", "-fPIC"), tmp_path / "plugin.so")
    # Too large to be copied when it is first seen.
    os.truncate(plugin, 64 << 20)
    profile = record(tmp_path, lives, "truncated_plugin", plugin)
    assert not any(sample.truncated for sample in samples_in(profile, "in_child", at_least=150))


def test_a_file_system_that_hangs_costs_only_its_own_frames(compiled, named, spawn, tmp_path):
    (tmp_path / "mount").mkdir()
    program = compiled("record/one_file_fs.c", "-lfuse3", "-D_FILE_OFFSET_BITS=64")
    server = spawn("unshare", "--mount", program, named("first"), tmp_path / "mount")
    path = f"/proc/{server.pid}/root{tmp_path}/mount/program"
    wait_until(lambda: os.path.exists(path))
    stuck, healthy = start_endless(spawn, path), start_endless(spawn, named("other"))
    server.send_signal(signal.SIGSTOP)
    with recording(tmp_path / "hang.pb.gz", "-p", f"{stuck.pid},{healthy.pid}"):
        start = cpu_ticks(healthy.pid)
        wait_until(lambda: cpu_ticks(healthy.pid) > start + 50)
    server.kill()
    profile = read_profile(tmp_path / "hang.pb.gz")
    assert_own_names(profile, "other")
    assert profile.total(where=lambda s: s.labels["pid"] == stuck.pid and s.truncated) > 0


def test_a_process_with_50000_mappings_has_whole_stacks(lives, tmp_path):
    profile = record(tmp_path, lives, "many_mappings", frequency=199)
    assert not any(sample.truncated for sample in samples_in(profile, "in_child", at_least=100))
