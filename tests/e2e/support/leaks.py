"""The programs in programs/leaks, each of which keeps 200 MiB and lets 600 MiB go."""

import subprocess
from pathlib import Path

from support.java import DEBIAN_VERSION, java_home
from support.memory import held_by_kernels_count
from support.names import go_build
from support.pprof import read_profile
from support.recording import recording

SOURCES = Path(__file__).parents[1] / "programs/leaks"
# What the function that keeps memory is called.
KEEPERS = {"c": "keep", "python": "keep", "node": "keep", "java": "Leak.keep", "go": "main.keep"}


def leak_command(language, directory):
    if language == "c":
        subprocess.run(["gcc", "-O2", "-o", directory / "leak", SOURCES / "leak.c"], check=True)
        return [directory / "leak"]
    if language == "c++":
        subprocess.run(["g++", "-O2", "-o", directory / "leak", SOURCES / "leak.cc"], check=True)
        return [directory / "leak"]
    if language == "java":
        tools = java_home(DEBIAN_VERSION) / "bin"
        subprocess.run([tools / "javac", "-d", directory, SOURCES / "Leak.java"], check=True)
        return [tools / "java", "-Xmx2g", "-XX:+UseG1GC", "-cp", directory, "Leak"]
    if language == "go":
        return [go_build([SOURCES / "leak.go"], directory / "leak")]
    if language == "node":
        return ["node", SOURCES / "leak.js"]
    return ["/usr/bin/python3", SOURCES / "leak.py"]


def record_leak(command, size, rounds, directory, mode="--memory", **options):
    """Gives the profile, and the kernel's count of MiB at its end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*command, str(size), str(rounds)], **pipes, **options) as process:
        process.stdout.readline()
        with recording(directory / "leak.pb.gz", mode, "-p", process.pid):
            process.stdin.write(b"\n")
            assert process.stdout.readline() == b"done\n"
            held = held_by_kernels_count(process.pid)
    return read_profile(directory / "leak.pb.gz"), held
