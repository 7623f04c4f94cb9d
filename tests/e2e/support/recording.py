"""Records commands and running processes, and looks at the stacks."""

import os
import signal
import subprocess
from contextlib import contextmanager

from support.pprof import read_profile
from support.procfs import children
from support.profd import PROFD, profd


def record(directory, *command, flags=(), frequency=999, symbols="names", **options):
    path = directory / "recorded.pb.gz"
    flags = ["-F", frequency, "--symbols", symbols, "-o", path, *flags]
    profd("record", *flags, *(("--", *command) if command else ()), **options)
    return read_profile(path)


@contextmanager
def recording(path, *flags, prefix=(), program=PROFD):
    """Runs `profd record` during the block, and ends it as Ctrl-C would, leaving `messages`."""
    command = [*prefix, program, "record", "--symbols", "names", "-o", path, *flags]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        try:
            while "recording" not in (line := process.stderr.readline()):
                assert line, "profd did not start"
            yield process
            # nsenter passes no signal on to the child that it has put in a PID namespace.
            if "nsenter" in prefix and "--pid" in prefix:
                os.kill(children(process.pid)[0], signal.SIGINT)
            else:
                process.send_signal(signal.SIGINT)
            process.messages = process.communicate(timeout=60)[1]
            assert process.returncode == 0, process.messages
        finally:
            process.kill()


def cpu_ticks(pid):
    with open(f"/proc/{pid}/stat", errors="replace") as stat:
        return sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))


def in_kernel(frame):
    """In the kernel itself, a module or a BPF program."""
    name = frame.mapping.file if frame.mapping else ""
    return name.startswith("[") and name not in ("[vdso]", "[jit]")


def user_names(sample):
    return [frame.name for frame in sample.frames if not in_kernel(frame)]


def own_names(sample, binary):
    """The names of the frames in one file, leaf first."""
    return [f.name for f in sample.frames if f.mapping and f.mapping.file == str(binary)]


def samples_in(profile, function, at_least=20):
    """The samples with this function on their stack, of which there must be enough to tell."""
    found = profile.total(where=lambda sample: function in sample.names)
    assert found >= at_least, f"{found} of {profile.total()} in {function}; {profile.comments}"
    return [sample for sample in profile.samples if function in sample.names]


def from_frame(sample, function):
    """The names from a function's innermost frame to the root."""
    return sample.names[sample.names.index(function) :]
