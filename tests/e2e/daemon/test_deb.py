"""The package, built from a clone, under real systemd in a clean Debian."""

import re
import shutil
import subprocess

import pytest

from support import conda
from support.guest import CLOCK_RATES, clean_root, run_in_guest
from support.pprof import decode_profile
from support.profd import ROOT
from support.unit_suites import RECORDER, SUITES, TOOLS, fetch_interpreters, pytest_command

pytestmark = pytest.mark.slow

SCRIPT = r"""
await() { for _ in $(seq 240); do eval "$1" && return; sleep 0.5; done; echo "never: $1"; false; }
stored() { find /var/lib/profd -name '*.pb.gz' | wc -l; }
property() { systemctl show --value -p "$1" profd; }
trap 'journalctl -u profd --no-pager -o cat | tee journal' EXIT
set -x
test "$(cat /proc/sys/kernel/perf_event_paranoid)" = 3

dpkg -i profd.deb
systemctl is-enabled profd
systemctl is-active profd
systemd-analyze security profd | tail -1 >score

profd record --heap -o heap.pb.gz -- printenv LD_PRELOAD | grep -x /usr/lib/profd/libprofd-heap.so

useradd -m alice
chmod 700 /home/alice
install -o alice -m 700 daemon_load /home/alice/
systemd-run --unit=shop --uid=alice /home/alice/daemon_load
systemd-run --unit=zeroes --uid=alice dd if=/dev/zero of=/dev/null bs=1M
await '(($(stored) >= 3))'
grep -h CapEff /proc/"$(property MainPID)"/task/*/status >capabilities
if runuser -u alice ls /var/lib/profd; then false; fi
setpriv --reuid=alice --regid=profd --clear-groups profd report --dir /var/lib/profd >/dev/null

pid=$(property MainPID)
echo 'frequncy = 99' >/etc/profd/conf.d/my.conf
if systemctl reload profd; then false; fi
printf 'interval = 2s\nlabel = reloaded=yes\nlisten = 127.0.0.1:9466\n' >/etc/profd/conf.d/my.conf
chmod 600 /etc/profd/conf.d/my.conf
systemctl reload profd
await 'property StatusText | grep -q "every 2s"'
exec 3<>/dev/tcp/127.0.0.1/9466
printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3
grep -qx ok <&3
count=$(stored)
await '(($(stored) >= count + 3))'
test "$(property MainPID)" = "$pid"
test "$(property WatchdogTimestampMonotonic)" != 0

dpkg -i profd.deb
test "$(property MainPID)" != "$pid"
systemctl stop profd
test "$(property Result)" = success
cp -r /var/lib/profd store

dpkg --remove profd
test "$(stored)" != 0
dpkg --purge profd
test ! -e /var/lib/profd
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    clone = tmp_path_factory.mktemp("package") / "profd"
    subprocess.run(["git", "clone", "--quiet", f"file://{ROOT}", clone], check=True)
    command = [clone / "scripts/build-deb"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


def test_lintian_passes(packages):
    subprocess.run(["lintian", "--fail-on", "error,warning", *packages], check=True)


def root_for(packages, directory, more=()):
    """Copies the program's package into the directory, and gives a root that can install it."""
    (package,) = (path for path in packages if "/profd_" in path)
    shutil.copy(package, directory / "profd.deb")
    # The guest has no network, so its image holds what the package says it depends on.
    depends = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    return clean_root([*(item.split()[0] for item in depends.split(",")), *more])


def test_the_suites_pass_through_the_installed_unit(packages, tmp_path):
    fetch_interpreters()
    tests = pytest_command("/var/tmp/tests", ["service/test_unit.py", *SUITES])
    script = f"dpkg -i profd.deb; touch /run/profd-test-host; PROFD={RECORDER} {tests} >log 2>&1"
    options = dict(
        shares=[conda.CACHE], clock_rate=CLOCK_RATES["slow_clock"], memory="4G", timeout=4 * 3600
    )
    root = root_for(packages, tmp_path, TOOLS)
    status = run_in_guest(script, tmp_path, root=root, status=None, **options).status
    log = (tmp_path / "log").read_text(errors="replace")
    assert status == 0 and "SKIPPED" not in log, log


def test_the_service_stores_and_names_another_users_process(packages, load, tmp_path):
    shutil.copy(load, tmp_path)
    run_in_guest(SCRIPT, tmp_path, root=root_for(packages, tmp_path))

    assert float(re.search(r": (\d+\.\d) ", (tmp_path / "score").read_text())[1]) <= 3.5
    for word in (tmp_path / "capabilities").read_text().split()[1::2]:
        assert not int(word, 16) & 1 << 21, "CAP_SYS_ADMIN is in effect"
    files = (tmp_path / "store").rglob("*.pb.gz")
    samples = [s for path in files for s in decode_profile(path.read_bytes()).samples]
    shop = [sample for sample in samples if "steady_work" in sample.names]
    assert {(s.labels["service_name"], s.labels["systemd_unit"]) for s in shop} == {
        ("shop", "shop.service")
    }
    assert all("main" in sample.names and not sample.truncated for sample in shop)
    assert {sample.labels.get("reloaded") for sample in shop} == {None, "yes"}
    assert any("vfs_read" in sample.names for sample in samples), "the kernel has no names"
