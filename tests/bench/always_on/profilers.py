"""What the benchmark needs to know of a profiler, and profd as the first of them."""

import ctypes
import fcntl
import os
import signal
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from support.cost import memory_bytes
from support.daemon import Daemon
from support.procfs import family

FREQUENCY = 19
SYS_PIDFD_GETFD = 438
PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_DISABLE = 0x2400, 0x2401


@dataclass
class Output:
    """What a profiler has delivered of the time between two marks."""

    samples: int
    whole: int
    lost: int | None  # None if it does not say
    written: int  # bytes
    remark: str = ""


class Profiler:
    name: str
    pid: int

    def memory(self):
        return memory_bytes(self.pid)

    def mark(self):
        """Something that stands for the present moment."""
        raise NotImplementedError

    def output(self, first, last):
        """Called last, and may end the profiler."""
        raise NotImplementedError

    def set_running(self, runs):
        """Pauses its processes and perf events, or lets them go on with their caches warm."""
        process = os.pidfd_open(self.pid)
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if os.readlink(link) == "anon_inode:[perf_event]":
                    event = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, int(link.name), 0)
                    fcntl.ioctl(event, PERF_EVENT_IOC_ENABLE if runs else PERF_EVENT_IOC_DISABLE)
                    os.close(event)
        os.close(process)
        for pid in family(self.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT if runs else signal.SIGSTOP)


def total(metrics, prefix):
    return int(sum(value for key, value in metrics.items() if key.startswith(prefix)))


class Profd(Profiler):
    """The daemon at its defaults, but for an endpoint that is asked only at the marks."""

    def __init__(self, host, directory, build, nice=0, **settings):
        own, prefix = Path(tempfile.mkdtemp(dir=directory)), ["nice", "-n", nice]
        settings = {"interval": "", "frequency": "", "max_cpu": None} | settings
        self.daemon = Daemon(host, own, prefix=prefix, program=build.program, **settings)
        self.name, self.pid = build.name, self.daemon.pid

    def mark(self):
        written = sum(path.stat().st_size for path in self.daemon.files())
        return self.daemon.metrics() | {"written": written}

    def output(self, first, last):
        def grown(prefix):
            return total(last, prefix) - total(first, prefix)

        samples = grown("samples_total")
        whole = samples - grown("truncated_samples_total")
        thinned = grown("thinned_samples")
        remark = f"{thinned} samples were thinned out" if thinned else ""
        return Output(samples, whole, grown("lost_samples_total"), grown("written"), remark)
