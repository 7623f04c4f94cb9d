"""Which `service_name` a process gets."""

import collections
import json
import shutil

import pytest

from support.pods import ENTER


def assert_billing_has_earned_its_name(daemon):
    """Samples are named in batches, and one may end before the name's price is reached."""
    times = collections.Counter()
    for sample in daemon.samples("steady_work"):
        if sample.labels["comm"] == "billing":
            times[sample.labels["service_name"]] += sample.values[1]
    assert times.pop("other", 0) < 0.25e9
    assert list(times) == ["billing"]


@pytest.mark.parametrize(("kind", "free_names"), [("programs", 200), ("units", 300)])
def test_a_busy_service_has_its_name_after_a_flood(
    cgroup, start, host, load, tmp_path, kind, free_names
):
    tools = [f"tool{number}" for number in range(free_names + 100)]
    original = shutil.copy(load, tmp_path)
    for name in [*tools, "billing"]:
        (tmp_path / name).hardlink_to(original)
        (cgroup / f"{name}.service").mkdir()
    place = f"{cgroup}/$name.service" if kind == "units" else cgroup
    script = f"for name; do (echo 0 >{place}/cgroup.procs; exec {tmp_path}/$name $0); done"
    daemon = start(interval="1h", frequency=997)
    host.run("sh", "-ec", script, 0.003, *tools)
    host.run("sh", "-ec", script, 0.6, "billing")
    daemon.stop()

    assert_billing_has_earned_its_name(daemon)
    names = {s.labels["service_name"] for profile in daemon.profiles() for s in profile.samples}
    assert "other" in names and free_names - 10 < len(names & set(tools)) <= free_names


def test_a_process_that_read_other_gets_its_name(start, host, load, tmp_path):
    daemon = start(interval="100ms", frequency=997)
    original = shutil.copy(load, tmp_path)
    for number in range(300):
        (tmp_path / f"tool{number}").hardlink_to(original)
    host.run("sh", "-ec", 'for tool in "$0"/tool*; do "$tool" 0.003; done', tmp_path)
    daemon.wait_for_intervals(2)
    host.run(shutil.copy(load, tmp_path / "billing"), 0.8)
    daemon.stop()

    assert_billing_has_earned_its_name(daemon)


def test_each_container_and_machine_has_its_own_name(cgroup, start, host, load, tmp_path):
    first, second = "1a" * 32, "2b" * 32
    host.run("mount", "-t", "tmpfs", "state", "/var/lib")
    storage = host.path("/var/lib/containers/storage/overlay-containers")
    storage.mkdir(parents=True)
    listed = [{"id": first, "names": ["wiki"]}, {"id": second, "names": ["systemd-shop"]}]
    (storage / "volatile-containers.json").write_text(json.dumps(listed))
    places = {
        "wiki": f"machine.slice/libpod-{first}.scope/container",
        "systemd-shop": f"system.slice/shop.service/libpod-payload-{second}",
        "mail": "machine.slice/systemd-nspawn@mail.service/payload/system.slice/a.service",
        "db2": "machine.slice/systemd-nspawn@db2.service/payload/system.slice/a.service",
        "my-box": "machine.slice/machine-my\\x2dbox.scope/payload",
        "uwsgi-app@blog": "system.slice/uwsgi-app@blog.service",
        "postgresql": "system.slice/postgresql@15-main.service",
    }
    daemon = start()
    for path in places.values():
        host.run("sh", "-c", ENTER, cgroup / path, load, 0.1)
    daemon.stop()
    found = {(s.labels["service_name"], s.labels["cgroup"]) for s in daemon.samples("steady_work")}
    assert found == {(name, f"/{cgroup.name}/{path}") for name, path in places.items()}
