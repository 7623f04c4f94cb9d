"""Looks at memory profiles, and at the kernel's own figures."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.pprof import decode_profile
from support.profd import PROFD, wait_until
from support.service import own_cgroup

MIB = 1 << 20
needs_room_in_the_ring = pytest.mark.skipif(
    "tsan" in PROFD.parent.name,
    reason="TSan's large stacks fill the ring with the daemon's own samples, which thins the rest",
)


def mebibytes(profile, function=None, type="inuse_space"):
    """Of the stacks that have this function, or of all."""
    return profile.total(type, lambda sample: not function or function in sample.names) / MIB


def held_by_kernels_count(pid):
    """RssAnon and swap, in MiB."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(map(int, re.findall(r"^(?:RssAnon|VmSwap):\s+(\d+)", status, re.M))) / 1024


def stored_profiles(daemon, kind):
    files = daemon.host.path(daemon.settings["dir"]).glob(f"v1/**/{kind}_*.pb.gz")
    return sorted((decode_profile(path.read_bytes()) for path in files), key=lambda p: p.time)


@contextmanager
def memory_limit(size):
    """Gives the start of a command that runs in a new cgroup with this much memory."""

    def joining(directory):
        return ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', directory]

    if old := re.search(r"^\d+:memory:(.*)", Path("/proc/self/cgroup").read_text(), re.M):
        directory = Path(f"/sys/fs/cgroup/memory{old[1]}/profd-test-{os.getpid()}")
        directory.mkdir()
        try:
            (directory / "memory.limit_in_bytes").write_text(str(size))
            (directory / "memory.swappiness").write_text("0")
            yield joining(directory)
        finally:
            wait_until(lambda: not (directory / "cgroup.procs").read_text())
            directory.rmdir()
        return
    with own_cgroup() as directory:
        (directory.parent / "cgroup.subtree_control").write_text("+memory")
        (directory / "memory.max").write_text(str(size))
        (directory / "memory.swap.max").write_text("0")
        yield joining(directory)
