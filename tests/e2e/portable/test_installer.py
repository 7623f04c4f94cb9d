"""The archive's installer, with no systemd and under a real one."""

import os
import re
import shutil

import pytest

from support import procfs
from support.daemon import Daemon
from support.profd import wait_until
from support.service import Service, booted_systemd

pytestmark = pytest.mark.slow

CONFIG = "/etc/profd/profd.conf"
UNIT = "/etc/systemd/system/profd.service"


@pytest.fixture
def newer(unpacked, tmp_path):
    folder = shutil.copytree(unpacked, tmp_path / "newer")
    (folder / "share/doc/CHANGELOG.md").write_text("All is new.\n")
    return folder


def builds(path):
    return {folder.name for folder in path("/usr/local/lib/profd").iterdir() if folder.is_dir()}


def test_it_installs_upgrades_beneath_a_running_daemon_and_uninstalls(
    root, unpacked, newer, work, tmp_path
):
    assert "systemd is not running" in root.output("sh", unpacked / "install")
    assert root.output("id", "-gn", "profd") == "profd\n"
    assert root.file("/usr/local/share/man/man5/profd.conf.5").stat().st_size
    (first,) = builds(root.file)
    root.write(CONFIG, "frequency = 49\n")
    daemon = Daemon(root, tmp_path, program="/usr/local/bin/profd", listen=None)

    assert f"{first} stays" in root.output(newer / "install")
    assert root.file(CONFIG).read_text() == "frequency = 49\n"
    # It still starts workers and loads libraries, and they are its own.
    workers = procfs.children(daemon.pid)
    for worker in workers:
        os.kill(worker, 9)
    assert daemon.reload(listen="127.0.0.1:0") and daemon.get("/metrics").status == 200
    root.spawn(work, 60000)
    daemon.wait_for(lambda: daemon.samples("first"))
    started = set(procfs.children(daemon.pid)) - set(workers)
    assert started and all(f"{first}/lib/profd" in procfs.read(f"/proc/{p}/maps") for p in started)
    daemon.stop()

    root.write(CONFIG, "frequency = ${RATE}\nlabel = a=${SPACED}\nlabel = b=${BARE}\n")
    root.write("/etc/default/profd", "# RATE=x\nRATE='49'\r\nSPACED=\"a b\"\nBARE = $(x) y \n")
    root.output(newer / "install")
    (second,) = builds(root.file)
    assert second != first
    root.write("/bin/script", "#!/bin/sh\necho $LD_PRELOAD\n")
    root.file("/bin/script").chmod(0o755)
    output = root.output("profd", "record", "--heap", "-o", tmp_path / "heap", "--", "/bin/script")
    assert output.startswith("/usr/local/lib/profd/libprofd-heap.so\n")
    root.write(CONFIG, "frequncy = 49\n")
    assert "nothing was changed" in root.output(unpacked / "install", status=1)
    assert builds(root.file) == {second}

    root.output(f"/usr/local/lib/profd/{second}/install", "--uninstall")
    assert [path for path in root.file("/usr/local").rglob("*profd*")] == []
    assert root.file(CONFIG).exists()


@pytest.fixture
def service(tmp_path):
    """Of a systemd that has no profd yet."""
    with booted_systemd() as init:
        service = Service(init)
        script = """
            cd /run/systemd/system; rm profd.service; printf '[Unit]\\n' >multi-user.target
            mount --bind . /etc/systemd/system; mount -t tmpfs -o mode=755 local /usr/local
            userdel profd; rm -r /etc/profd"""
        service.run("sh", "-ec", script)
        yield service


def check_that_it_profiles(service, work):
    service.configure(interval="200ms", frequency=199, max_cpu="100%", min_free=0)
    assert service.systemctl("reload")

    def stacks():
        service.run(work, 200)
        report = ["/usr/local/bin/profd", "report", "--dir", "/var/lib/profd", "--format", "folded"]
        return service.run(*report, check=False).stdout

    wait_until(lambda: re.search(r";main[^;]*;run[^;]*;first ", stacks()))


def test_the_unit_runs_confined_and_is_restarted_by_an_upgrade(service, unpacked, newer, work):
    service.run(unpacked / "install")
    assert service.show("ActiveState") == "active" and service.show("User") == "profd"
    assert service.path("/etc/systemd/system/multi-user.target.wants/profd.service").is_symlink()
    check_that_it_profiles(service, work)
    before = service.show("MainPID"), builds(service.path)

    edited = service.path(UNIT).read_text().replace("Nice=-15", "Nice=-5")
    service.path(UNIT).write_text(edited)
    assert "has been changed" in service.run(newer / "install").stdout
    assert service.path(UNIT).read_text() == edited
    assert service.show("ActiveState") == "active" and service.show("MainPID") != before[0]
    assert len(builds(service.path)) == 1 and builds(service.path) != before[1]

    service.run(newer / "install", "--uninstall")
    assert service.show("ActiveState") == "inactive" and service.files()
    assert not service.path("/usr/local/lib/profd").exists()


def test_a_masked_unit_and_that_of_another_prefix_are_left_alone(service, unpacked):
    service.run("ln", "-s", "/dev/null", UNIT)
    service.run(unpacked / "install")
    assert service.path(UNIT).is_symlink()
    service.path(UNIT).unlink()
    service.run(unpacked / "install", "--prefix", "/usr/local/other")
    service.run(unpacked / "install", "--uninstall")
    assert service.show("ActiveState") == "active"


def test_the_unit_for_an_old_systemd_runs_as_root(service, unpacked, work, tmp_path):
    old = tmp_path / "systemctl"
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo systemd 239 || /bin/systemctl "$@"\n')
    old.chmod(0o755)
    result = service.run("env", f"PATH={tmp_path}:/usr/bin:/bin", unpacked / "install")
    assert "as root" in result.stderr and service.show("User") == ""
    check_that_it_profiles(service, work)
    service.run(unpacked / "install", "--uninstall")
    assert not service.path(UNIT).exists()
