"""A small file system that only a test's own processes see."""

import os


def small_disk(host, folder):
    """8 MiB."""
    path = folder / "disk"
    path.mkdir()
    host.run("mount", "-t", "tmpfs", "-o", "size=8M,mode=700", "tmpfs", path)
    return path


def free_space(host, disk):
    status = os.statvfs(host.path(disk))
    return status.f_bavail * status.f_frsize


def fill(host, disk, leave=0):
    """With the file `filler`."""
    room = f"head -c {free_space(host, disk) - leave}" if leave else "cat"
    host.run("sh", "-c", f"{room} /dev/zero >{disk}/filler 2>/dev/null || true")
