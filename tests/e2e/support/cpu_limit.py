"""A cgroup with a CPU limit, of whichever version has the controller."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

from support.profd import wait_until
from support.service import own_cgroup


class CpuLimit:
    def __init__(self, directory):
        self.directory = directory
        # The start of a command that runs in it.
        self.prefix = ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', directory]

    def throttled(self):
        """In nanoseconds."""
        figures = dict(map(str.split, (self.directory / "cpu.stat").read_text().splitlines()))
        return int(figures.get("throttled_time") or 1000 * int(figures["throttled_usec"]))


@contextmanager
def cpu_limit(quota, period):
    """The times are microseconds."""
    if old := re.search(r"^\d+:cpu(,\w+)*:(.*)", Path("/proc/self/cgroup").read_text(), re.M):
        directory = Path(f"/sys/fs/cgroup/cpu{old[2]}/profd-test-{os.getpid()}")
        directory.mkdir()
        try:
            (directory / "cpu.cfs_period_us").write_text(str(period))
            (directory / "cpu.cfs_quota_us").write_text(str(quota))
            yield CpuLimit(directory)
        finally:
            wait_until(lambda: not (directory / "cgroup.procs").read_text())
            directory.rmdir()
        return
    with own_cgroup() as directory:
        (directory.parent / "cgroup.subtree_control").write_text("+cpu")
        (directory / "cpu.max").write_text(f"{quota} {period}")
        yield CpuLimit(directory)
