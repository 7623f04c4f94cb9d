"""Debian's kernels and root file systems for guests, fetched on first use into a cache."""

import contextlib
import fcntl
import hashlib
import lzma
import os
import re
import shutil
import subprocess
from pathlib import Path

from support.debian import DEBIAN, DEBIAN_12

CACHE = Path(os.environ.get("PROFD_GUEST_CACHE", "/var/cache/profd-guests"))
KERNEL_PACKAGES = {"6.1": "linux-image-cloud-{}", "6.12": "linux-image-6.12-cloud-{}"}
# Of the kernels and the arm64 roots, whatever the host has.
RELEASE = DEBIAN_12.name
BOOT_MODULES = ["virtio_pci", "virtio_blk", "virtiofs", "overlay", "ext4", "crc32c_generic"]


def _run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command[0]} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


@contextlib.contextmanager
def locked(name):
    """Waits until no other test process is in a block of this name."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _cached(name, build):
    """Calls build(directory) unless the cache has its finished work."""
    finished, unfinished = CACHE / name, CACHE / f"{name}.unfinished"
    with locked(name):
        if not finished.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            build(unfinished)
            unfinished.rename(finished)
    return finished


def _apt_options(lists, arch):
    """Package lists of our own leave the host's architectures as they are."""
    settings = [
        f"APT::Architecture={arch}",
        f"APT::Architectures={arch}",
        f"Dir::State::Lists={lists}",
        "Dir::State::status=/dev/null",
        "Dir::Cache::pkgcache=",
        "Dir::Cache::srcpkgcache=",
        "Acquire::Retries=3",
    ]
    return [f"-o{setting}" for setting in settings]


def _source_options(directory, *sources):
    """Has apt read only these of Debian's sources, each given as "ARCHIVE SUITE"."""
    key, path = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg", directory / "own.list"
    path.write_text("".join(f"deb [{key}] http://deb.debian.org/{it} main\n" for it in sources))
    return [f"-oDir::Etc::SourceList={path}", "-oDir::Etc::SourceParts=-"]


def _download(metapackage, options, directory):
    depends = _run("apt-cache", *options, "depends", metapackage)
    package = re.search(r"Depends: (linux-image-\S+)", depends)
    assert package, f"apt does not know {metapackage}"
    _run("apt-get", *options, "download", package[1], "busybox-static", cwd=directory)


def _download_kernel(version, arch, directory):
    metapackage = KERNEL_PACKAGES[version].format(arch)
    if DEBIAN.name == RELEASE and _run("dpkg", "--print-architecture").strip() == arch:
        # The host's package lists save time, unless they are missing or stale.
        with contextlib.suppress(AssertionError):
            return _download(metapackage, [], directory)
    options = _apt_options(directory, arch)
    if DEBIAN.name != RELEASE:
        sources = f"debian {RELEASE}", f"debian-security {RELEASE}-security"
        options += _source_options(directory.parent, *sources)
    # A source that is not Debian's may fail; then the next step says if that matters.
    subprocess.run(["apt-get", *options, "update"], capture_output=True)
    return _download(metapackage, options, directory)


def _unpack_kernel(version, arch, directory):
    downloads = directory / "downloads"
    (downloads / "partial").mkdir(parents=True)
    _download_kernel(version, arch, downloads)
    for archive in downloads.glob("*.deb"):
        _run("dpkg-deb", "--extract", archive, directory)
    shutil.rmtree(downloads)

    image = next(directory.glob("boot/vmlinuz-*"))
    release = image.name.removeprefix("vmlinuz-")
    (directory / "vmlinuz").symlink_to(image.relative_to(directory))
    _run("depmod", "--basedir", directory, release)

    initramfs = directory / "initramfs"
    (initramfs / "modules").mkdir(parents=True)
    shutil.copy(directory / "bin/busybox", initramfs)
    needed = _run(
        *("modprobe", "--dirname", directory, "--set-version", release),
        *("--show-depends", "--all", *BOOT_MODULES),
    )
    for number, path in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", needed, re.M))):
        code = Path(path).read_bytes()
        code = lzma.decompress(code) if path.endswith(".xz") else code
        (initramfs / f"modules/{number:02}.ko").write_bytes(code)


def kernel(version, arch):
    """A directory with vmlinuz, lib/modules, and initramfs/: busybox and the modules to boot."""
    return _cached(f"linux-{version}-{arch}", lambda path: _unpack_kernel(version, arch, path))


def unpacked_package(package):
    """The files of a package of the host's, without the services that installing it would start."""

    def unpack(directory):
        _run("apt-get", "download", package, cwd=directory)
        _run("dpkg-deb", "--extract", *directory.glob("*.deb"), directory)

    return _cached(package, unpack)


def unpacked_from(release, packages):
    """The files of just these packages of another release of Debian, for this machine."""

    def unpack(directory):
        lists = directory / "lists"
        (lists / "partial").mkdir(parents=True)
        options = _apt_options(lists, _run("dpkg", "--print-architecture").strip())
        options += _source_options(directory, f"debian {release}")
        _run("apt-get", *options, "update")
        _run("apt-get", *options, "download", *packages, cwd=lists)
        for archive in lists.glob("*.deb"):
            _run("dpkg-deb", "--extract", archive, directory)
        shutil.rmtree(lists)

    return _cached(_name(release, packages), unpack)


def _bootstrap(root, packages, *options, release=RELEASE):
    # mmdebstrap ignores the host's settings, and a host whose mirror is a snapshot needs this one.
    if setting := _run("apt-config", "dump", "Acquire::Check-Valid-Until").strip():
        options += (f"--aptopt={setting}",)
    _run("mmdebstrap", *options, f"--include={','.join(packages)}", release, root)


def unpacked_newer_package(package):
    """The files of a package of Debian 13."""
    return _cached(
        f"{package}-trixie",
        lambda root: _bootstrap(root, [package], "--variant=extract", release="trixie"),
    )


def _name(kind, packages):
    return f"{kind}-{hashlib.sha256(' '.join(sorted(packages)).encode()).hexdigest()[:8]}"


def clean_root(packages=()):
    """A disk image of a minimal Debian of the host's release, with systemd and these packages."""
    packages = ["systemd-sysv", "dbus", "kmod", "procps", *packages]

    def build(directory):
        _bootstrap(directory / "root", packages, "--variant=apt", release=DEBIAN.name)
        _run("mke2fs", "-q", "-t", "ext4", "-d", directory / "root", directory / "disk", "4G")
        shutil.rmtree(directory / "root")

    return _cached(_name("debian", packages), build) / "disk"


def unpacked_root(arch, packages, release=RELEASE):
    """A directory of unpacked packages for any architecture: a sysroot, and a guest's root."""
    packages = ["base-files", "bash", "dash", "coreutils", "util-linux", "mount", *packages]

    def build(root):
        _bootstrap(root, packages, "--variant=extract", f"--architectures={arch}", release=release)
        # A cross linker would follow absolute links into the host's files.
        for link in root.glob("usr/lib/*/*.so"):
            if link.is_symlink() and link.readlink().is_absolute():
                target = root / link.readlink().relative_to("/")
                link.unlink()
                link.symlink_to(os.path.relpath(target, link.parent))

    kind = "root" if release == RELEASE else release
    return _cached(_name(f"{kind}-{arch}", packages), build)
