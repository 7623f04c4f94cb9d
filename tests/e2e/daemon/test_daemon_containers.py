"""Real Podman, systemd-nspawn and LXC, under systemd in a guest."""

import shutil

import pytest

from support.guest import clean_root, run_in_guest
from support.pprof import decode_profile

pytestmark = pytest.mark.slow

PACKAGES = [
    *("podman", "crun", "uidmap", "dbus-user-session", "libpam-systemd", "systemd-container"),
    *("lxc", "libbpf1", "libdeflate0", "libdw1", "libjansson4", "libprotobuf-c1"),
]

SCRIPT = r"""
trap 'cat log; journalctl --no-pager -o cat | tail -40' EXIT
set -x
# Each container runs the program under a name that tells which one it is.
root() { mkdir -p "$1"/{usr/bin,etc,proc,sys,dev}; touch "$1/etc/os-release"; cp load "$1/$2"; }
modprobe overlay
"$PROFD" run --dir /var/lib/profd --interval 5s --frequency 49 --max-cpu 100% --min-free 0 2>log &
daemon=$!
until grep -q started: log; do sleep 0.5; kill -0 $daemon; done
run=(podman run --rm --network none)

root /srv/rm rm
"${run[@]}" --name wiki --rootfs /srv/rm /rm 2

# As in the units that Quadlet writes.
root /srv/quadlet quadlet
systemd-run --wait --unit shop -p Delegate=yes \
    "${run[@]}" --name systemd-shop --cgroups split --rootfs /srv/quadlet /quadlet 2

root /srv/moved moved
podman --root /srv/storage --runroot /run/moved --tmpdir /run/moved-tmp \
    "${run[@]:1}" --name archive --rootfs /srv/moved /moved 2

useradd -m -u 1000 alice
root /home/alice/root rootless
chown -R alice /home/alice/root
systemctl start user@1000
runuser -u alice -- env -C / XDG_RUNTIME_DIR=/run/user/1000 HOME=/home/alice \
    "${run[@]}" --name blog --rootfs /home/alice/root /rootless 2

root /var/lib/machines/mail2 template
mkdir /etc/systemd/nspawn
printf '[Exec]\nBoot=no\nParameters=/template 2\nPrivateUsers=no\n[Network]\nVirtualEthernet=no\n' \
    >/etc/systemd/nspawn/mail2.nspawn
mkdir /etc/systemd/system/systemd-nspawn@.service.d
printf '[Service]\nWatchdogSec=0\n' >/etc/systemd/system/systemd-nspawn@.service.d/slow.conf
systemctl start --wait systemd-nspawn@mail2

root /srv/nspawn nspawn
systemd-nspawn --console pipe -D /srv/nspawn -M my-box /nspawn 2
root /srv/unlisted unlisted
systemd-nspawn --console pipe -D /srv/unlisted -M hidden-box --register no /unlisted 2

root /srv/lxc lxc
lxc-start -F -n ledger -f /dev/null -s lxc.rootfs.path=/srv/lxc -s lxc.console.path=none \
    -s lxc.apparmor.profile=unconfined -- /lxc 2

stored() { find /var/lib/profd -name '*.pb.gz' | wc -l; }
goal=$(($(stored) + 1))
until (($(stored) >= goal)); do sleep 0.5; kill -0 $daemon; done
kill -9 $daemon
cp -r /var/lib/profd store
"""


def test_real_containers_and_machines_have_their_names(compiled, tmp_path):
    shutil.copy(compiled("daemon_load.c", "-static"), tmp_path / "load")
    run_in_guest(SCRIPT, tmp_path, root=clean_root(PACKAGES))
    profiles = [decode_profile(path.read_bytes()) for path in tmp_path.glob("store/**/*.pb.gz")]
    samples = [s for profile in profiles for s in profile.samples if "steady_work" in s.names]
    assert {(s.labels["comm"], s.labels["service_name"]) for s in samples} == {
        ("rm", "wiki"),
        ("quadlet", "systemd-shop"),
        ("moved", "archive"),
        ("rootless", "blog"),
        ("template", "mail2"),
        ("nspawn", "my-box"),
        ("unlisted", "hidden-box"),
        ("lxc", "ledger"),
    }
