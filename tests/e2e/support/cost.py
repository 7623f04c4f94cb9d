"""What a profiler costs: the CPU time of its processes and BPF programs, and their memory."""

import ctypes
import os
import platform
import re
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from support.procfs import family, read

MIB = 1 << 20
SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
BPF_MAP_GET_NEXT_ID, BPF_MAP_GET_FD_BY_ID, BPF_ENABLE_STATS = 12, 14, 32
BPF_MAP_TYPE_RINGBUF = 27


@contextmanager
def bpf_statistics():
    """Has the kernel time BPF programs during the block."""
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_ENABLE_STATS, ctypes.byref(ctypes.c_uint32(0)), 4)
    assert fd >= 0, "cannot turn on BPF statistics"
    try:
        yield
    finally:
        os.close(fd)


def reaped_seconds(pid):
    """Of the children that a process has waited for, in whole clock ticks."""
    fields = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")


def own_seconds(pid):
    """Exact for the process's own threads, and with its reaped children."""
    with suppress(OSError):
        return time.clock_gettime(~pid << 3 | 2) + reaped_seconds(pid)
    return 0


def cpu_seconds(pid):
    return sum(map(own_seconds, family(pid)))


def numbers_in(fdinfo):
    return {key: int(value) for key, value in re.findall(r"(\w+):\s+(\d+)\n", read(fdinfo))}


def bpf_objects(pid, id_field):
    """The fields of each BPF program or map that a process holds."""
    found = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            if os.readlink(link).startswith("anon_inode:bpf"):
                fields = numbers_in(f"/proc/{pid}/fdinfo/{link.name}")
                if id_field in fields and "memlock" in fields:
                    found[fields[id_field]] = fields
    return found.values()


def resident_bytes(pid):
    """PSS without BPF maps and memfds, which are counted apart, and with the perf rings in full."""
    total = 0
    for block in re.split(r"\n(?=[0-9a-f]+-)", read(f"/proc/{pid}/smaps")):
        field = "Size" if "[perf_event]" in block else "Pss"
        if block and "bpf-map" not in block and "/memfd:" not in block:
            total += 1024 * int(re.search(rf"^{field}:\s+(\d+)", block, re.MULTILINE)[1])
    return total


def memfd_bytes(pids):
    """What the processes keep in memfds, whether open or only mapped, touched or not."""
    sizes = {}
    for folder in (Path(f"/proc/{pid}/{name}") for pid in pids for name in ("fd", "map_files")):
        with suppress(OSError):
            for link in folder.iterdir():
                with suppress(OSError):
                    if os.readlink(link).startswith("/memfd:"):
                        status = link.stat()
                        sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def size_of_map(fields):
    # Older kernels report nothing for a ring.
    is_ring = fields["map_type"] == BPF_MAP_TYPE_RINGBUF
    return max(fields["memlock"], fields["max_entries"] * is_ring)


def map_bytes(pid):
    return sum(map(size_of_map, bpf_objects(pid, "map_id")))


def all_map_bytes():
    """Of every BPF map that the kernel has."""
    total, ids, syscall = 0, (ctypes.c_uint32 * 2)(), ctypes.CDLL(None).syscall
    while syscall(SYS_BPF, BPF_MAP_GET_NEXT_ID, ids, 8) == 0:
        ids[0], ids[1] = ids[1], 0
        if (fd := syscall(SYS_BPF, BPF_MAP_GET_FD_BY_ID, ids, 8)) >= 0:
            total += size_of_map(numbers_in(f"/proc/self/fdinfo/{fd}"))
            os.close(fd)
    return total


def memory_bytes(pid, but=None):
    """Of a process and its descendants, except the one that `but` names."""
    pids = [member for member in family(pid) if member != but]
    return sum(map(resident_bytes, pids)) + memfd_bytes(pids) + map_bytes(pid)


def profiler_seconds(pid):
    """The CPU time of a profiler's BPF programs, its main process and its workers."""
    bpf = sum(program.get("run_time_ns", 0) for program in bpf_objects(pid, "prog_id")) / 1e9
    reaped = reaped_seconds(pid)
    return bpf, own_seconds(pid) - reaped, reaped + sum(map(own_seconds, family(pid)[1:]))


@dataclass
class Cost:
    workload: float  # CPU seconds, as are the next three
    bpf: float
    main: float
    workers: float
    memory: int = 0  # the most bytes seen

    @classmethod
    def between(cls, before, after, memory):
        """From two readings of the four times."""
        return cls(*(late - early for early, late in zip(before, after, strict=True)), memory)

    @property
    def seconds(self):
        return self.bpf + self.main + self.workers

    @property
    def share(self):
        return self.seconds / self.workload

    def _split(self, show):
        parts = {"BPF": self.bpf, "main": self.main, "workers": self.workers}
        return ", ".join(f"{name} {show(seconds)}" for name, seconds in parts.items())

    def for_each(self, samples):
        def show(seconds):
            return f"{seconds / max(samples, 1) * 1e6:.1f}"

        return f"{show(self.seconds)} µs a sample ({self._split(show)})"

    def __str__(self):
        shares = self._split(lambda seconds: f"{seconds / self.workload:.3%}")
        return (
            f"{self.share:.3%} of {self.workload:.0f} CPU seconds ({shares}), "
            f"{self.memory / MIB:.1f} MiB"
        )


def measure_cost(pid, workload_pids, seconds):
    """Watches a running profiler and its workload for that long."""

    def now():
        return sum(map(cpu_seconds, workload_pids)), *profiler_seconds(pid)

    with bpf_statistics():
        before, memory, end = now(), 0, time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(1)
            memory = max(memory, memory_bytes(pid))
        return Cost.between(before, now(), memory)
