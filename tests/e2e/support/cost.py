"""What a profiler costs: the CPU time of its processes and BPF programs, and their memory."""

import ctypes
import os
import platform
import re
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

MIB = 1 << 20
SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
BPF_ENABLE_STATS = 32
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


def read(path):
    """Empty if the process is gone."""
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""


def family(pid):
    """A process and its living descendants."""
    tasks = []
    with suppress(OSError):
        tasks = os.listdir(f"/proc/{pid}/task")
    children = [c for task in tasks for c in read(f"/proc/{pid}/task/{task}/children").split()]
    return [pid, *(member for child in children for member in family(int(child)))]


def own_seconds(pid):
    """Exact for the process's own threads; its reaped children count in clock ticks."""
    with suppress(OSError, IndexError):
        fields = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
        reaped = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
        return time.clock_gettime(~pid << 3 | 2) + reaped
    return 0


def cpu_seconds(pid):
    return sum(map(own_seconds, family(pid)))


def bpf_objects(pid, id_field):
    """The fields of each BPF program or map that a process holds."""
    found = {}
    for fd in os.listdir(f"/proc/{pid}/fdinfo"):
        fields = dict(re.findall(r"(\w+):\s+(\d+)\n", read(f"/proc/{pid}/fdinfo/{fd}")))
        if id_field in fields and "memlock" in fields:
            found[fields[id_field]] = {key: int(value) for key, value in fields.items()}
    return found.values()


def resident_bytes(pid):
    """PSS without the BPF maps, which are counted apart, and with the perf rings in full."""
    total = 0
    for block in re.split(r"\n(?=[0-9a-f]+-)", read(f"/proc/{pid}/smaps")):
        field = "Size" if "[perf_event]" in block else "Pss"
        if block and "bpf-map" not in block:
            total += 1024 * int(re.search(rf"^{field}:\s+(\d+)", block, re.MULTILINE)[1])
    return total


def copied_bytes(pid):
    """What a process keeps in memfds."""
    total = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            total += link.stat().st_size if os.readlink(link).startswith("/memfd:") else 0
    return total


def memory_bytes(pid):
    maps = bpf_objects(pid, "map_id")
    # Older kernels report nothing for a ring.
    in_maps = sum(
        max(m["memlock"], m["max_entries"] * (m["map_type"] == BPF_MAP_TYPE_RINGBUF)) for m in maps
    )
    return sum(map(resident_bytes, family(pid))) + copied_bytes(pid) + in_maps


@dataclass
class Cost:
    workload: float  # CPU seconds, as are the next three
    bpf: float
    main: float
    workers: float
    memory: int = 0  # the most bytes seen

    @property
    def share(self):
        return (self.bpf + self.main + self.workers) / self.workload

    def __str__(self):
        parts = {"BPF": self.bpf, "main": self.main, "workers": self.workers}
        shares = ", ".join(f"{name} {time / self.workload:.3%}" for name, time in parts.items())
        return (
            f"{self.share:.3%} of {self.workload:.0f} CPU seconds ({shares}), "
            f"{self.memory / MIB:.1f} MiB"
        )


def measure_cost(pid, workload_pids, seconds):
    """Watches a running profiler and its workload for that long."""

    def now():
        bpf = sum(program.get("run_time_ns", 0) for program in bpf_objects(pid, "prog_id")) / 1e9
        main = own_seconds(pid)
        return sum(map(cpu_seconds, workload_pids)), bpf, main, cpu_seconds(pid) - main

    with bpf_statistics():
        before, memory, end = now(), 0, time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(1)
            memory = max(memory, memory_bytes(pid))
        return Cost(*(after - start for after, start in zip(now(), before, strict=True)), memory)
