"""What a person, or a script, expects of `profd record` and `profd check`."""

import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support.names import go_program
from support.pprof import decode_profile, read_profile
from support.procfs import children, read
from support.profd import OWN_PID_NAMESPACE, PROFD, profd, wait_until
from support.recording import cpu_ticks, record, recording, samples_in

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def build_id_of(path):
    notes = subprocess.check_output(["readelf", "-n", path], text=True)
    return re.search(r"Build ID: (\w+)", notes)[1]


@pytest.mark.sanitized
def test_the_profile_follows_the_interface(stacks, tmp_path):
    path = tmp_path / "profile.pb.gz"
    profd("record", "-F", 999, "--label", "team=a=b", "-o", path, "--", stacks, "system_call", 200)
    profile = decode_profile(path.read_bytes())
    assert profile.sample_types == [("samples", "count"), ("cpu", "nanoseconds")]
    assert (profile.period_type, profile.period) == (("cpu", "nanoseconds"), 10**9 // 999)
    assert 0.2e9 <= profile.duration < 60e9
    assert profile.comments[0] == profd("--version").stdout.strip()
    assert (profile.mappings[0].file, profile.mappings[0].build_id) == (
        str(stacks),
        build_id_of(stacks),
    )
    assert "[kernel.kallsyms]_stext" in [mapping.file for mapping in profile.mappings]
    for sample in samples_in(profile, "system_call"):
        assert sample.labels["tid"] == sample.labels["pid"] > 0
        expected = {"host": socket.gethostname(), "comm": "stacks", "thread_name": "stacks"}
        assert sample.labels.items() >= {**expected, "exe": str(stacks), "team": "a=b"}.items()
        assert sample.labels["service_name"]
        assert all(f.mapping.start <= f.address < f.mapping.limit for f in sample.frames)


# Go 1.19's pprof misplaces code that does not begin on a page, as lld's does not.
@pytest.mark.parametrize(
    ("flag", "go"),
    [
        ("-pie", "debian"),
        ("-no-pie", "debian"),
        pytest.param("-fuse-ld=lld", "1.26", marks=pytest.mark.slow),
    ],
)
def test_pprof_finds_the_names_from_the_mappings_alone(compiled, tmp_path, flag, go):
    binary = compiled("record/stacks.c", "-g", flag)
    bare = record(tmp_path, binary, "chain", 100, symbols="none")
    assert {f.name for s in bare.samples for f in s.frames} <= {"", "[truncated]"}
    profile = read_profile(tmp_path / "recorded.pb.gz", symbolize="local", go=go_program(go))
    assert profile.share(lambda s: s.names[:3] == ["leaf", "middle", "chain"]) > 0.7


def test_the_exit_status_and_the_output_are_the_commands(tmp_path):
    result = profd("record", "--", "sh", "-c", "echo said; exit 7", status=7, cwd=tmp_path)
    assert result.stdout == "said\n"
    read_profile(tmp_path / "profd.pb.gz")
    profd("record", "--", "sh", "-c", "kill -TERM $$", status=143, cwd=tmp_path)


def test_a_profile_on_standard_output_is_kept_apart_from_the_commands(stacks):
    script = f"echo noise; {stacks} chain 100"
    result = profd("record", "-F", 999, "-o", "-", "--", "sh", "-c", script, text=False)
    assert samples_in(decode_profile(result.stdout), "leaf")
    assert b"noise" in result.stderr


def test_the_summary_tells_what_was_found_and_what_to_do_next(stacks, tmp_path):
    command = "record", "-F", 999, "-o", "it's.pb.gz", "--", stacks, "chain", 100
    summary = profd(*command, cwd=tmp_path).stderr
    assert re.search(r"\d+ samples in .*% whole stacks, 0 lost", summary)
    assert re.search(r"%.* leaf\n", summary)
    assert "\033" not in summary
    next_command = re.search(r"^  profd (report .*)$", summary, re.MULTILINE)[1]
    subprocess.run(f"{PROFD} {next_command}", shell=True, check=True, cwd=tmp_path)


def test_ctrl_c_on_a_terminal_still_writes_the_profile(stacks, tmp_path):
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(tmp_path)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
        os.execv(PROFD, [PROFD, "record", "-F", "999", "--", stacks, "chain", "60000"])
    seen = b""
    while not re.search(rb"recording, \d+s, \d{3,} samples", seen):
        seen += os.read(terminal, 4096)
    os.write(terminal, b"\x03")
    while b"Next:" not in seen:
        seen += os.read(terminal, 4096)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 128 + signal.SIGINT
    assert samples_in(read_profile(tmp_path / "profd.pb.gz"), "leaf")


def test_a_duration_ends_the_recording_and_leaves_the_target_running(stacks, spawn, tmp_path):
    target = spawn(stacks, "chain", 60000)
    profile = record(tmp_path, flags=["-p", target.pid, "-d", "300ms"])
    assert 0.3e9 <= profile.duration < 5e9
    assert {sample.labels["pid"] for sample in profile.samples} == {target.pid}
    assert target.poll() is None


def test_orphaned_descendants_are_covered_and_strangers_are_not(named, spawn, tmp_path):
    spawn(named("other"), 60000)
    profile = record(tmp_path, "sh", "-c", f"({named('first')} 100 &) | cat")
    assert samples_in(profile, "first")
    assert not any(sample.labels["comm"] == "other" for sample in profile.samples)


def test_all_means_all_of_profds_pid_namespace(named, spawn, tmp_path):
    spawn(named("other"), 60000)
    script = f'{named("first")} 60000 & unshare -pf {named("inner")} 60000 & exec "$@"'
    prefix = [*OWN_PID_NAMESPACE, "sh", "-c", script, "sh"]
    result = profd("record", "-a", "-d", "1s", "-F", 999, prefix=prefix, cwd=tmp_path)
    assert result.stderr.count("only a part of the host") == 1
    profile = read_profile(tmp_path / "profd.pb.gz")
    assert {sample.labels["pid"] for sample in samples_in(profile, "first")} == {2}
    assert not any(sample.truncated for sample in samples_in(profile, "inner"))
    assert not any(sample.labels["comm"] == "other" for sample in profile.samples)


def test_a_cgroup_covers_all_below_it_and_nothing_else(named, spawn, tmp_path):
    mounts = subprocess.check_output(["findmnt", "-nt", "cgroup2", "-o", "TARGET"], text=True)
    group = Path(tempfile.mkdtemp(prefix="profd-test-", dir=mounts.split()[0]))
    (group / "below").mkdir()
    spawn(named("other"), 60000)
    try:
        with recording(tmp_path / "cgroup.pb.gz", "--cgroup", group, "-F", 999):
            script = f"echo $$ > {group}/below/cgroup.procs; exec {named('first')} 150"
            subprocess.run(["sh", "-c", script], check=True)
    finally:
        (group / "below").rmdir()
        group.rmdir()
    profile = read_profile(tmp_path / "cgroup.pb.gz")
    assert samples_in(profile, "first")
    assert len({sample.labels["pid"] for sample in profile.samples}) == 1


def test_under_sudo_the_file_is_the_callers(tmp_path):
    environment = {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "567"}
    profd("record", "--", "true", cwd=tmp_path, env=environment)
    status = (tmp_path / "profd.pb.gz").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 567, 0o600)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["-p", 4194303], 1, "no process 4194303"),
        (["-p", "12x"], 2, "not a PID"),
        (["--frequncy", 9, "--", "touch", "ran"], 2, "did you mean --frequency"),
        (["-F", 0, "--", "touch", "ran"], 2, "from 1 to"),
        (["--symbols", "ful", "--", "touch", "ran"], 2, "did you mean full"),
        (["--label", "bare", "--", "touch", "ran"], 2, "KEY=VALUE"),
        (["-d", "soon", "--", "touch", "ran"], 2, "not a duration"),
        (["-o", "/no/such/file", "--", "touch", "ran"], 1, "choose another file"),
        (["-o", "x.html", "--", "touch", "ran"], 2, "stands for html"),
        (["-o", ".", "--", "touch", "ran"], 1, "directory"),
        (["--cgroup", "/tmp"], 1, "not a cgroup v2 directory"),
        (["--", "/no/such/program"], 1, "cannot run /no/such/program"),
        (["-p", 4194303, "--", "touch", "ran"], 2, "only one"),
        (["touch", "ran"], 2, "put -- before"),
        (["touch", "-c", "ran"], 2, "put -- before"),
        (["--debug-dir", "/no/such", "--", "touch", "ran"], 2, "cannot use /no/such"),
        ([], 2, "give one of"),
    ],
)
def test_a_mistake_gets_one_line_and_harms_nothing(tmp_path, flags, status, words):
    (tmp_path / "profd.pb.gz").write_text("precious")
    (line,) = profd("record", *flags, status=status, cwd=tmp_path).stderr.splitlines()
    assert words in line
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("profd.pb.gz", "precious")]


def test_a_frequency_that_the_kernel_would_throttle_is_refused(tmp_path):
    (tmp_path / "limit").write_text("1000\n")
    script = 'mount --bind limit /proc/sys/kernel/perf_event_max_sample_rate && exec "$@"'
    options = {"prefix": ["unshare", "--mount", "sh", "-c", script, "sh"], "cwd": tmp_path}
    profd("record", "-F", 500, "--", "true", **options)
    (line,) = profd("record", "-F", 999, "--", "true", status=1, **options).stderr.splitlines()
    assert "--frequency 500" in line


def test_a_missing_privilege_names_the_cure():
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        program = [*AS_NOBODY, shutil.copy(PROFD, directory)]
        options = {"capture_output": True, "text": True, "cwd": directory}
        result = subprocess.run([*program, "record", "--", "touch", "ran"], **options)
        (line,) = result.stderr.splitlines()
        assert result.returncode == 1 and "sudo" in line
        assert os.listdir(directory) == ["profd"]
        result = subprocess.run([*program, "check"], **options)
        assert result.returncode == 1 and re.search(r"FAILED +sampling .*sudo", result.stdout)


def test_check_passes_where_recording_works():
    assert re.search(r"^ok +sampling", profd("check").stdout, re.MULTILINE)


def test_workers_have_no_privileges_and_are_replaced(named, spawn, tmp_path):
    script = f"{named('first')} 300; read -r go; {named('other')} 300"
    target = spawn("sh", "-c", f"read -r go; {script}", stdin=subprocess.PIPE, bufsize=0)
    with recording(tmp_path / "workers.pb.gz", "-p", target.pid, "-F", 999) as process:
        target.stdin.write(b"\n")

        def confined_workers():
            statuses = {child: read(f"/proc/{child}/status") for child in children(process.pid)}
            return (
                len(statuses) == 2
                and all("Seccomp:\t2" in s for s in statuses.values())
                and statuses
            )

        statuses = wait_until(confined_workers)
        for status in statuses.values():
            assert "Uid:\t65534\t65534\t65534" in status and "CapPrm:\t0000000000000000" in status
        for worker in statuses:
            os.kill(worker, signal.SIGKILL)
        target.communicate(b"\n")
    profile = read_profile(tmp_path / "workers.pb.gz")
    assert not any(sample.truncated for sample in samples_in(profile, "other"))


def worker_of(process, kind):
    for child in children(process.pid):
        status = read(f"/proc/{child}/status")
        if f"profd-{kind}" in status and "Seccomp:\t2" in status:
            return child
    return None


def test_a_file_that_was_slow_once_is_read_again(named, spawn, tmp_path):
    program = named("first", "-static")
    target = spawn("sh", "-c", f"read -r go; exec {program} 0", stdin=subprocess.PIPE, bufsize=0)
    with recording(tmp_path / "slow.pb.gz", "-p", target.pid, "-F", 19) as process:
        worker = wait_until(lambda: worker_of(process, "unwind"))
        os.kill(worker, signal.SIGSTOP)
        target.stdin.write(b"\n")
        assert "took too long" in process.stderr.readline()
        time.sleep(1.1)
        start = cpu_ticks(target.pid)
        wait_until(lambda: cpu_ticks(target.pid) > start + 100)
    profile = read_profile(tmp_path / "slow.pb.gz")
    assert any("first" in sample.names and not sample.truncated for sample in profile.samples)


def test_a_signal_cuts_slow_naming_short(named, spawn, tmp_path):
    script = f"read -r go; {named('first')} 200; read -r go; {named('other')} 200"
    target = spawn("sh", "-c", script, stdin=subprocess.PIPE, bufsize=0)
    with recording(tmp_path / "cut.pb.gz", "-p", target.pid, "--symbols", "full") as process:
        target.stdin.write(b"\n")
        os.kill(wait_until(lambda: worker_of(process, "names")), signal.SIGSTOP)
        target.communicate(b"\n")
        wait_until(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
        errors = process.stderr.read()
    assert "interrupted" in errors and "held up" not in errors
    assert read_profile(tmp_path / "cut.pb.gz").total() > 20
