"""Real JDKs, and the programs in programs/java."""

import glob
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.conda import conda_environment
from support.debian import DEBIAN
from support.pprof import read_profile
from support.recording import recording

PROGRAMS = Path(__file__).parents[1] / "programs/java"
DEBIAN_VERSION = DEBIAN.java


def java_home(version):
    """$PROFD_JDK21 and so on, or else Debian's JDK, or else conda-forge's."""
    if home := os.environ.get(f"PROFD_JDK{version}"):
        return Path(home)
    if version == DEBIAN_VERSION:
        return Path(*glob.glob(f"/usr/lib/jvm/java-{version}-openjdk-*"))
    prefix = conda_environment(f"jdk{version}", [f"openjdk {version}.*"])
    return prefix if version == 8 else prefix / "lib/jvm"


def version_of(java):
    banner = subprocess.run([java[0], "-version"], capture_output=True, text=True, check=True)
    return int(re.search(r'version "(?:1\.)?(\d+)', banner.stderr)[1])


def skip_unless_known(java, flags):
    if "-XX:+UseZGC" in flags and version_of(java) < 17:
        pytest.skip("ZGC came later")


def build_programs(directory):
    """Gives the flags with which any JDK since 8 finds them."""
    home, library = java_home(DEBIAN_VERSION), Path(directory, "libknown_calls.so")
    sources = PROGRAMS.glob("*.java")
    subprocess.run(
        [home / "bin/javac", "--release", "8", "-encoding", "UTF-8", "-d", directory, *sources],
        check=True,
    )
    includes = [f"-I{home}/include", f"-I{home}/include/linux"]
    flags = ["-O2", "-shared", "-fPIC", *includes, "-o", library]
    subprocess.run(["gcc", *flags, *PROGRAMS.glob("*_jni.c")], check=True)
    return ["-cp", str(directory), f"-Dlibrary={library}"]


def await_pause(jvm):
    """A JVM that crashes says why on its standard output."""
    line = jvm.stdout.readline()
    assert line == b"paused\n", (line + jvm.communicate(timeout=60)[0]).decode(errors="replace")


def record_running(directory, java, *program, frequency=999):
    """Records a program in a JVM that starts before profd and ends after it.

    Gives the profile and profd's messages.
    """
    skip_unless_known(java, java)
    path = Path(directory, "running.pb.gz")
    command = list(map(str, [*java, "demo.Paused", *program]))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as jvm:
        await_pause(jvm)
        with recording(path, "-p", jvm.pid, "-F", frequency) as recorder:
            jvm.stdin.write(b"\n")
            await_pause(jvm)
    return read_profile(path), recorder.messages


def is_named(sample):
    return all(frame.name or frame.mapping.file != "[jit]" for frame in sample.frames)
