"""Real Docker, Podman, systemd-nspawn and LXC, under systemd in a guest."""

import shutil

import pytest

from support.guest import clean_root, run_in_guest
from support.pprof import decode_profile

pytestmark = pytest.mark.slow

PACKAGES = [
    *("podman", "crun", "uidmap", "dbus-user-session", "libpam-systemd", "systemd-container"),
    *("lxc", "libbpf1", "libdeflate0", "libdw1", "libjansson4", "libprotobuf-c1"),
    *("docker.io", "apparmor"),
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
tar -cC /srv/rm . | podman import - localhost/wiki:1.2
"${run[@]}" --name wiki localhost/wiki:1.2 /rm 2

root /srv/docker docker
mkdir -p /etc/docker
echo '{"bridge": "none", "iptables": false}' >/etc/docker/daemon.json
systemctl reset-failed
systemctl restart docker
tar -cC /srv/docker . | docker import - shop/cart:3
docker run --rm --network none --name shop-cart-1 --label com.docker.compose.service=cart \
    shop/cart:3 /docker 2

# A container that is given by its ID is followed when it is made again.
root /srv/again first
cp load /srv/again/second
id=$(podman run -d --network none --name again --rootfs /srv/again /first)
"$PROFD" record --container "${id:0:12}" --max-cpu 100% -o again.pb.gz 2>record.log &
recorder=$!
until grep -q recording record.log; do sleep 0.5; kill -0 $recorder; done
podman rm -f -t 0 again
"${run[@]}" --name again --rootfs /srv/again /second 2
"${run[@]}" --name wiki localhost/wiki:1.2 /rm 0.5
kill $recorder
wait $recorder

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
        ("docker", "cart"),
        ("first", "again"),
        ("second", "again"),
        ("quadlet", "systemd-shop"),
        ("moved", "archive"),
        ("rootless", "blog"),
        ("template", "mail2"),
        ("nspawn", "my-box"),
        ("unlisted", "hidden-box"),
        ("lxc", "ledger"),
    }
    images = {(s.labels["container"], s.labels["image"]) for s in samples if "image" in s.labels}
    assert images == {("wiki", "localhost/wiki:1.2"), ("shop-cart-1", "shop/cart:3")}
    recorded = decode_profile((tmp_path / "again.pb.gz").read_bytes()).samples
    assert {s.labels["container"] for s in recorded} == {"again"}
    assert {s.labels["comm"] for s in recorded if "steady_work" in s.names} == {"first", "second"}
