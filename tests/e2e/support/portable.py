"""The portable archive, and roots of other distributions to try it in."""

import shutil
import subprocess
from pathlib import Path

from support.daemon import Host
from support.guest_images import unpacked_root
from support.profd import ROOT


def pack(directory):
    """An archive of the build that the other tests run."""
    command = [ROOT / "packaging/portable/pack", ROOT / "build", directory]
    return Path(subprocess.check_output(command, text=True).strip())


def unpack(archive, directory):
    """Gives the archive's one folder."""
    directory.mkdir(parents=True, exist_ok=True)
    subprocess.run(["busybox", "tar", "-xzf", archive, "-C", directory], check=True)
    return directory / archive.name.removesuffix(".tar.gz")


def fill_with_busybox(root):
    (root / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    subprocess.run(["chroot", root, "/bin/busybox", "--install", "-s", "/bin"], check=True)


def fill_with_debian_13(root):
    arch = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    packages = ["findutils", "grep", "libnss-myhostname", "openssl", "passwd", "sed"]
    subprocess.run(["cp", "-a", unpacked_root(arch, packages, "trixie"), root], check=True)


class Root(Host):
    """Its processes see only `directory`, the kernel's file systems, and the `shares`."""

    def __init__(self, directory, *shares):
        self.directory, self._shares = directory, shares

    def __enter__(self):
        super().__enter__()
        for path in map(str, ("/proc", "/sys", "/dev", *self._shares)):
            self.file(path).mkdir(parents=True, exist_ok=True)
            self.run("mount", "--rbind", path, self.file(path))
        self.prefix += [shutil.which("chroot"), str(self.directory)]
        return self

    def file(self, path):
        return self.directory / path.lstrip("/")

    def write(self, path, content):
        self.file(path).parent.mkdir(parents=True, exist_ok=True)
        self.file(path).write_bytes(content.encode() if isinstance(content, str) else content)

    def output(self, *command, status=0, **variables):
        """Standard output and standard error."""
        result = subprocess.run(
            [*self.prefix, *map(str, command)],
            env={"PATH": "/usr/local/bin:/usr/bin:/bin", **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert result.returncode == status, result.stdout
        return result.stdout
