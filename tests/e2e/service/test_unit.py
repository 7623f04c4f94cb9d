"""The shipped unit under real systemd."""

import re
import shutil
import subprocess
import time

import pytest

from support.memory import mebibytes
from support.names import Binary, move, split_debug
from support.pprof import decode_profile
from support.profd import PROFD, wait_until
from support.recording import from_frame, samples_in
from support.service import STORE

# systemd 257 cannot give one call its own error number beside a list of allowed calls.
AS_IF_MISSING = "SystemCallErrorNumber=ENOSYS"
# With a minute between restarts, the state shows whether one is coming.
PATIENT = "RestartSec=1min"


@pytest.fixture
def named(compiled):
    return compiled("record/named.c", "-DNAME=first")


def recorded(service, tmp_path, script, *arguments, held_up=False):
    """What the service stores of a script, which runs in another unit's cgroup."""
    cgroup = "/sys/fs/cgroup/shop.service"
    service.path(cgroup).mkdir(exist_ok=True)
    service.start(frequency=999, cgroup=cgroup)
    if held_up:
        service.send("STOP")
    service.run("sh", "-ec", f"echo 0 >{cgroup}/cgroup.procs; {script}", "-", *arguments)
    if held_up:
        service.send("CONT")
    log = service.finish(tmp_path / "stored")
    assert "refused" not in log
    return decode_profile((tmp_path / "stored").read_bytes())


@pytest.mark.parametrize(
    ("place", "held_up"),
    [("/var/lib", False), ("/dev/shm", False), ("/run/user", False), ("/run/user", True)],
)
def test_programs_that_run_for_a_millisecond_have_whole_stacks(
    service, named, tmp_path, place, held_up
):
    # /run/user stands for the homes, and is mounted after the service has started.
    script = f"""
        mkdir -p {place}/tools; [ {place} != /run/user ] || mount -t tmpfs user {place}/tools
        cd {place}/tools; tee $(seq 200) <$1 >/dev/null; chmod +x *
        for i in $(seq 200); do ./$i 1; done"""
    profile = recorded(service, tmp_path, script, named, held_up=held_up)
    samples = samples_in(profile, "first", at_least=100)
    assert {sample.labels["service_name"] for sample in samples} == {"shop"}
    assert all(from_frame(sample, "first")[:3] == ["first", "run", "main"] for sample in samples)

    def is_burning(sample):
        return sample.labels["thread_name"] == "first"

    whole = profile.total(where=lambda sample: is_burning(sample) and not sample.truncated)
    assert whole >= 0.98 * profile.total(where=is_burning)


def test_a_separate_debug_file_is_read(service, compiled, tmp_path):
    stripped, debug = split_debug(compiled("record/named.c", "-DNAME=first", "-g"), tmp_path)
    move(debug, tmp_path / ".debug" / debug.name)
    samples_in(recorded(service, tmp_path, "$1 200", stripped.path), "first", at_least=100)


def test_a_debug_file_is_downloaded_into_the_units_cache(service, compiled, tmp_path):
    whole = Binary(compiled("record/named.c", "-DNAME=first", "-g"))
    stripped, debug = split_debug(whole.path, tmp_path, link=False)
    move(debug, tmp_path / f"served/buildid/{whole.build_id}/debuginfo")
    server = ["-m", "http.server", "--bind=127.0.0.1", f"--directory={tmp_path}/served", 8002]
    service.run("systemd-run", "--unit=server", "/usr/bin/python3", *server)
    service.run("systemd-run", "--unit=shop", stripped.path, 600000)
    try:
        connect = ["bash", "-c", ": </dev/tcp/127.0.0.1/8002"]
        wait_until(lambda: service.run(*connect, check=False).returncode == 0)
        url = "http://127.0.0.1:8002"
        service.start(cgroup="system.slice/shop.service", debuginfod=url, interval="200ms")
        report = [PROFD, "report", "--dir", service.path(STORE), "--format=folded"]
        wait_until(lambda: b";first" in subprocess.run(report, capture_output=True).stdout)
    finally:
        service.run("systemctl", "stop", "server", "shop")
    assert service.path(f"/var/cache/profd/{whole.build_id}/debuginfo").exists()


def test_a_perf_map_is_found_after_its_process_has_ended(service, compiled, tmp_path):
    """profd meets the process while the map is another user's, and looks again when it is gone."""
    jit = [compiled("runtimes/toy_jit.c"), "map", *["generated"] * 500]
    service.run("systemd-run", "--unit=jit", *jit)
    pid = service.show("MainPID", "jit")
    perf_map = service.path(f"/tmp/perf-{pid}.map")
    try:
        wait_until(lambda: perf_map.exists() and perf_map.stat().st_size)
        shutil.chown(perf_map, "nobody")
        service.start(cgroup="system.slice/jit.service", frequency=99, interval="100ms")
        wait_until(lambda: "another user owns the file" in service.log)
        service.send("STOP")
        # profd looks for a map every 5 s at least, and more often at first.
        time.sleep(5.5)
        service.run("systemctl", "stop", "jit")
        shutil.chown(perf_map, "root")
        service.send("CONT")
        service.finish(tmp_path / "stored")
    finally:
        perf_map.unlink()
        service.run("systemctl", "stop", "jit", check=False)
    samples_in(decode_profile((tmp_path / "stored").read_bytes()), "generated", at_least=5)


def test_the_memory_of_another_users_service_is_followed(service, compiled):
    program = service.path("/var/lib/hoard")
    shutil.copy(compiled("memory_steps.c"), program)
    service.start(memory="true", interval="200ms")
    script = "sleep 60 | /var/lib/hoard keep=100 wait"
    service.run("systemd-run", "--unit=hoard", "--uid=nobody", "sh", "-c", script)

    def held():
        files = sorted(path for path in service.files() if path.name.startswith("memory_"))
        return mebibytes(decode_profile(files[-1].read_bytes()), "keep") if files else 0

    try:
        wait_until(lambda: 80 < held() < 101)
    finally:
        service.run("systemctl", "stop", "hoard", check=False)
    assert "refused" not in service.log


def test_the_filter_allows_every_call_that_the_daemon_makes(service, named, tmp_path):
    # A call outside the list now kills the daemon, and not only fails.
    service.amend_unit("SystemCallErrorNumber=", "Restart=no")
    address = "127.0.0.1:9466"
    service.start(off_cpu="true", memory="true", listen=address, upload=f"http://{address}")
    service.run(shutil.copy(named, tmp_path), 300)
    assert "refused:" not in service.finish(tmp_path / "stored")


@pytest.mark.parametrize(
    ("line", "call"),
    [
        ("RestrictSUIDSGID=yes", "openat2"),
        (f"SystemCallFilter=~statx\n{AS_IF_MISSING}", "statx"),
        *(
            (f"SystemCallFilter=~{call}", call)
            for call in "sendfile process_vm_readv open_by_handle_at".split()
        ),
        ("CapabilityBoundingSet=~CAP_SYS_PTRACE", "process_vm_readv"),
        ("CapabilityBoundingSet=~CAP_DAC_READ_SEARCH", "map_files"),
        ("ProtectKernelTunables=yes", "kallsyms"),
    ],
)
def test_a_refused_call_is_said_once_and_check_shows_it(service, line, call):
    program = re.search(r"path=(\S+)", service.show("ExecStart"))[1]
    dropped = re.findall(r"~CAP_\w+", line)
    ambient = [f"AmbientCapabilities={name}" for name in dropped]
    service.amend_unit(line, *ambient, f"ExecStartPre={program} check")
    service.start(interval="100ms")
    assert service.systemctl("reload")
    log, refusal = service.log, f"{call} is refused: "
    assert len(re.findall(f"^profd: .*{refusal}", log, re.M)) == 1, log
    assert len(re.findall(f"^limited .*{refusal}", log, re.M)) == 1, log


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("InaccessiblePaths=/sys/kernel/btf", "CONFIG_DEBUG_INFO_BTF"),
        (f"SystemCallFilter=~perf_event_open\n{AS_IF_MISSING}", "CONFIG_PERF_EVENTS"),
        ("SystemCallFilter=~bpf", "cannot load the BPF programs"),
    ],
)
def test_a_host_that_cannot_sample_is_not_tried_again(service, line, cause):
    service.amend_unit(line, PATIENT)
    with pytest.raises(AssertionError, match=cause):
        service.start()
    assert (service.show("SubState"), service.show("ExecMainStatus")) == ("failed", "69")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dir": "/var/lib/elsewhere"}, "ReadWritePaths="),
        ({"dir": "/etc/passwd/profiles"}, "/etc/passwd"),
        ({"dir": "/run/theirs/profiles"}, "/run/theirs"),
        ({"listen": "127.0.0.1:80"}, "cannot listen"),
    ],
)
def test_settings_that_profd_may_not_use_are_not_tried_again(service, settings, cause):
    service.run("install", "-d", "--owner=nobody", "--mode=777", "/run/theirs")
    service.amend_unit("ReadWritePaths=/run/theirs", PATIENT)
    with pytest.raises(AssertionError, match=cause):
        service.start(**settings)
    assert (service.show("SubState"), service.show("ExecMainStatus")) == ("failed", "69")


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("SystemCallFilter=~bpf:ENOMEM", {}),
        ("SystemCallFilter=~perf_event_open:EMFILE", {}),
        ("SystemCallFilter=~listen:EADDRINUSE", {"listen": "127.0.0.1:9466"}),
    ],
)
def test_a_failure_that_may_pass_is_tried_again(service, line, settings):
    service.amend_unit(line, PATIENT)
    with pytest.raises(AssertionError, match="profd: cannot"):
        service.start(**settings)
    assert service.show("SubState") == "auto-restart"


def test_a_killed_daemon_comes_back_and_can_be_reloaded(service):
    service.amend_unit("RestartSec=0")
    service.start()
    service.send("KILL")
    wait_until(lambda: service.show("NRestarts") == "1" and service.show("SubState") == "running")
    assert service.systemctl("reload")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"frequncy": 99}, "unknown key 'frequncy'"),
        ({"dir": "/var/lib/elsewhere"}, "ReadWritePaths="),
        ({"listen": "127.0.0.1:80"}, "cannot listen on 127.0.0.1:80"),
        ({"cpus": 1000}, "none of the chosen CPUs is online"),
    ],
)
def test_reload_fails_with_the_cause_when_the_settings_do(service, settings, cause):
    service.start()
    pid = service.show("MainPID")
    service.configure(**settings)
    assert not service.systemctl("reload")
    assert cause in service.show("StatusText") and service.log.count(cause) == 1

    service.configure(frequency=7)
    assert service.systemctl("reload")
    assert "at 7 Hz" in service.show("StatusText")
    assert (service.show("MainPID"), service.show("SubState")) == (pid, "running")


def test_sighup_reloads_too(service):
    service.start()
    service.configure(frequency=7)
    service.send("HUP")
    wait_until(lambda: "at 7 Hz" in service.show("StatusText"))
    assert service.show("SubState") == "running"


def test_the_daemon_has_the_limit_that_stops_a_core_dump_into_a_pipe(service):
    if subprocess.run(["prlimit", "--core=1", "true"], capture_output=True).returncode:
        pytest.skip("the hard limit on core files is 0, and root here may not raise it")
    service.start()
    limits = service.path(f"/proc/{service.show('MainPID')}/limits").read_text()
    assert re.search(r"Max core file size +1 +1 ", limits)
