"""The image, under the real Podman, run with the manual's flags."""

import json
import re
import shlex
import subprocess
import tarfile

import pytest

from support.daemon import Host
from support.profd import ROOT, profd, wait_until
from support.service import own_cgroup

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def image(archive):
    command = [ROOT / "scripts/build-image", "--from", archive]
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture(scope="module")
def name():
    return f"localhost/profd:{profd('--version').stdout.split()[1]}"


@pytest.fixture
def host():
    """Whatever Podman keeps goes with it."""
    with own_cgroup() as cgroup, Host() as host:
        host.run("mount", "-t", "cgroup2", "cgroup2", "/sys/fs/cgroup")
        host.cgroup = f"/{cgroup.name}"
        for path in ("/run", "/var/lib", "/dev/shm"):
            host.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", path)
        yield host


def podman(host, *arguments):
    # Debian 12's crun needs CAP_SYS_RESOURCE, which runc and the other tests do without.
    command = [*host.prefix, "podman", "--runtime=runc"]
    command += ["--cgroup-manager=cgroupfs", "--events-backend=none"]
    result = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def flags_of_the_manual():
    text = (ROOT / "docs/install.md").read_text().replace("\\\n", " ")
    return shlex.split(re.search(r"^sudo podman run (.*) localhost/profd", text, re.M)[1])


def test_it_profiles_the_host_as_the_manual_says(host, image, name, work):
    assert name in podman(host, "load", "-i", image)
    settings = ["-e", "PROFD_INTERVAL=200ms", "-e", "PROFD_MAX_CPU=100%", "-e", "PROFD_MIN_FREE=0"]
    apart = ["--network=none", f"--cgroup-parent={host.cgroup}", "--pids-limit=0"]
    # Podman's defaults may be more than this process is allowed.
    apart += [f"--ulimit={limit}=4096" for limit in ("nofile", "nproc")]
    podman(host, "run", *apart, *flags_of_the_manual(), *settings, name)
    try:
        wait_until(lambda: "started: " in podman(host, "logs", "profd"))
        host.spawn("setpriv", "--reuid=1234", "sh", "-c", "while :; do :; done")
        host.spawn(work, 60000)
        wait_until(lambda: has_stored(host))
        report = ["exec", "profd", "profd", "report", "--since", "1h", "--format", "folded"]
        wait_until(lambda: re.search(r"^_start.*;run[^;]*;first ", podman(host, *report), re.M))
        wait_until(lambda: re.search(r"^dash\+.*;__libc_start_main", podman(host, *report), re.M))
        assert "refused" not in podman(host, "logs", "profd")
    finally:
        podman(host, "rm", "--force", "profd")


def has_stored(host):
    return any(host.path("/var/lib/containers/storage/volumes").glob("**/*.pb.gz"))


def test_the_containerfile_gives_the_same_image(host, archive, image, name, tmp_path):
    def contents(image):
        container = podman(host, "create", "--network=none", image).strip()
        podman(host, "export", "-o", tmp_path / "files.tar", container)
        with tarfile.open(tmp_path / "files.tar") as tar:
            files = {file.name: (file.mode, file.size) for file in tar if file.isfile()}
        (facts,) = json.loads(podman(host, "image", "inspect", image))
        return files, [facts["Config"][key] for key in ("Entrypoint", "Cmd", "Env")]

    podman(host, "load", "-i", image)
    recipe = ROOT / "packaging/portable/Containerfile"
    podman(host, "build", "--pull=never", "-f", recipe, "-t", "localhost/built", archive.parent)
    built = contents("localhost/built")
    assert "opt/profd/lib/ld.so" in built[0] and built == contents(name)


@pytest.mark.parametrize("layout", ["oci-archive", "docker-archive"])
def test_skopeo_copies_it_as_either_kind(image, layout, tmp_path):
    subprocess.run(["skopeo", "copy", f"{layout}:{image}", f"dir:{tmp_path}/copy"], check=True)
    assert len(json.loads((tmp_path / "copy/manifest.json").read_text())["layers"]) == 1
