import itertools
import os
import re
import shutil
import socket
import stat
import statistics
from pathlib import Path

import pytest

from support.pprof import read_profile
from support.procfs import of_each_thread
from support.profd import PROFD, profd

CONTAINER = "0123456789abcdef" * 4
POD = "5f3c1a2b-0d4e-4f6a-8b7c-9d0e1f2a3b4c"
CAP_SYS_ADMIN = 1 << 21


def in_cgroup(directory):
    directory.mkdir(parents=True, exist_ok=True)
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', directory]


@pytest.mark.sanitized
def test_intervals_meet_and_hold_every_sample(start, host, load):
    daemon = start(label="zone=a")
    host.run(load, 0.5)
    daemon.wait_for_intervals(3)
    kept = daemon.metrics()['samples_total{profile="cpu"}']
    daemon.stop()

    profiles = daemon.profiles()
    # A start is worked out from two clocks, and the daemon may be preempted between reading them.
    gaps = [abs(b.time - a.time - a.duration) for a, b in itertools.pairwise(profiles)]
    assert statistics.median(gaps) < 50_000
    assert sum(profile.total() for profile in profiles) >= kept
    samples = daemon.samples("steady_work")
    assert sum(sample.values[1] for sample in samples) == pytest.approx(0.5e9, rel=0.4)
    assert {(s.labels["service_name"], s.labels["zone"]) for s in samples} == {("daemon_load", "a")}
    assert read_profile(daemon.files()[0]).sample_types[1] == ("cpu", "nanoseconds")
    assert daemon.log.count("PID namespace") == 1


def test_sigterm_stores_the_partial_interval_for_the_group_alone(start, host, load):
    daemon = start(interval="1h", prefix=["sh", "-c", 'umask 0 && exec "$@"', "sh"])
    host.run(load, 0.2)
    daemon.stop()
    (file,) = daemon.files()
    assert daemon.samples("steady_work")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o640, 0o750]


def test_a_second_daemon_is_refused(start, host):
    daemon = start()
    result = profd("run", "--config", daemon.config, status=1, prefix=host.prefix)
    assert "another profd is using" in result.stderr
    daemon.wait_for_intervals(1)


@pytest.mark.sanitized
def test_reload_takes_all_settings_or_none(start, host, load, tmp_path):
    daemon = start(label="round=1")
    host.spawn(load)
    daemon.wait_for(lambda: daemon.samples("steady_work"))
    first_store, port = daemon.settings["dir"], daemon.port

    assert not daemon.reload(label="round=2", frequency="often")
    assert re.search(r"profd.conf:\d+: frequency", daemon.log)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert not daemon.reload(frequency=101, dir=tmp_path / "second", listen=address)
    daemon.configure(dir=first_store, listen="127.0.0.1:0")
    daemon.wait_for_intervals(2)
    assert {sample.labels["round"] for sample in daemon.samples("steady_work")} == {"1"}
    before = daemon.metrics()
    assert before["config_last_reload_successful"] == 0

    assert daemon.reload(dir=tmp_path / "second")
    after = daemon.metrics()
    assert after["config_last_reload_successful"] == 1 and daemon.port == port
    assert all(after[name] >= before[name] for name in before if "samples_total" in name)
    daemon.wait_for(lambda: any(s.labels["round"] == "2" for s in daemon.samples("steady_work")))
    daemon.stop()
    assert daemon.profiles()[-1].period == pytest.approx(1e9 / 101, abs=1)


def test_systemd_hears_of_each_state(start, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        name = f"profd-test-{os.getpid()}"
        manager.bind("\0" + name)
        manager.settimeout(60)

        def hear(word):
            while word not in manager.recv(4096).decode().split("\n"):
                continue

        daemon = start(env={"NOTIFY_SOCKET": "@" + name, "WATCHDOG_USEC": "2000000"}, wait=False)
        for word in ("READY=1", "WATCHDOG=1", "WATCHDOG=1"):
            hear(word)
        daemon.reload()
        hear("RELOADING=1")
        hear("READY=1")
        os.kill(daemon.pid, 15)
        hear("STOPPING=1")
    assert daemon.process.wait(60) == 0


def test_units_containers_and_pods_get_their_labels(cgroup, start, host, load):
    daemon = start()
    pod = f"kubepods-pod{POD.replace('-', '_')}.slice/cri-containerd-{CONTAINER}.scope"
    for path in ("system.slice/shop@2.service", "user.slice/session-7.scope", pod):
        host.run(*in_cgroup(cgroup / path), load, 0.15)
    daemon.stop()

    keys = ("cgroup", "systemd_unit", "container_id", "pod_uid", "service_name")
    found = {tuple(map(sample.labels.get, keys)) for sample in daemon.samples("steady_work")}
    top = f"/{cgroup.name}"
    assert found == {
        (f"{top}/system.slice/shop@2.service", "shop@2.service", None, None, "shop"),
        (f"{top}/user.slice/session-7.scope", "session-7.scope", None, None, "daemon_load"),
        (f"{top}/{pod}", f"cri-containerd-{CONTAINER}.scope", CONTAINER, POD, "daemon_load"),
    }


def test_filters_choose_by_cgroup_and_by_name(cgroup, start, host, load, tmp_path):
    (cgroup / "in/but-not").mkdir(parents=True)
    daemon = start(cgroup=cgroup / "in", exclude_cgroup=cgroup / "in/but-not", exclude_comm="shy*")
    for name, place in [("a", "in/x"), ("b", "in/but-not/x"), ("c", "out"), ("shy-one", "in")]:
        host.run(*in_cgroup(cgroup / place), shutil.copy(load, tmp_path / name), 0.15)
    daemon.stop()
    assert {sample.labels["comm"] for sample in daemon.samples("steady_work")} == {"a"}


def test_the_units_capabilities_suffice_and_admin_is_not_in_effect(start, host, load, tmp_path):
    unit = (Path(__file__).parents[3] / "packaging/profd.service.in").read_text()
    names = re.search(r"^AmbientCapabilities=(.*)", unit, re.M)[1].lower().split()
    capabilities = ",".join(name.replace("cap_", "+") for name in names)
    (tmp_path / "store").mkdir()
    os.chown(tmp_path / "store", 4242, 4242)
    as_user = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups", "--no-new-privs"]
    as_user += [f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"]
    daemon = start(prefix=["prlimit", "--memlock=65536", *as_user])
    host.run(load, 0.2)
    daemon.wait_for(lambda: daemon.samples("steady_work"))

    def admin_is_set_aside(status):
        return status and not int(re.search(r"CapEff:\s+(\w+)", status)[1], 16) & CAP_SYS_ADMIN

    assert os.path.samefile(f"/proc/{daemon.pid}/exe", PROFD)
    daemon.wait_for(lambda: all(map(admin_is_set_aside, of_each_thread(daemon.pid, "status"))))
    daemon.stop()
