"""Records the scenes of programs/tasks."""

import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from support.names import PROGRAMS
from support.pprof import Profile, read_profile
from support.profd import profd
from support.recording import recording

GO_SOURCE = PROGRAMS / "tasks/waits.go"
PYTHON_SOURCE = PROGRAMS / "tasks/awaits.py"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
# What the first poll finds counts from the recording's start, so a scene must begin after it.
LEAD = 0.25


@dataclass
class Scene:
    path: Path
    profile: Profile
    measured: dict[str, float]  # seconds by function, as the program has timed them
    messages: str

    def samples(self, function, **labels):
        return [
            sample
            for sample in self.profile.samples
            if function in sample.names and labels.items() <= sample.labels.items()
        ]

    def seconds(self, function, **labels):
        return sum(sample.values[1] for sample in self.samples(function, **labels)) / 1e9

    def longest(self, function):
        return max(self.samples(function), key=lambda sample: sample.values[1])

    def sliced(self, *flags):
        path = self.path.with_name("slice.pb.gz")
        profd("report", self.path, "--raw", "--format", "pprof", "-o", path, *flags)
        return Scene(path, read_profile(path), self.measured, "")


def play(process, directory, *flags, target=(), prefix=()):
    """Records the scene of a program that was started with PIPES."""
    path, measured = directory / "scene.pb.gz", {}
    assert process.stdout.readline() == "ready\n"
    flags = ["--wall", "--symbols", "full", *(target or ["-p", process.pid]), *flags]
    with recording(path, *flags, prefix=prefix) as recorder:
        time.sleep(LEAD)
        process.stdin.write("\n")
        while (line := process.stdout.readline()) != "done\n":
            name, seconds = line.split()
            measured[name] = measured.get(name, 0) + float(seconds)
    return Scene(path, read_profile(path), measured, recorder.messages)
