"""The tests that run a second time with the service taking their profiles."""

import shlex
from pathlib import Path

from support.profd import ROOT
from support.pythons import python_program

RECORDER = Path(__file__).with_name("record_through_unit.py")
# The other tests of names take no profile, or test that `profd record` waits for a download.
SUITES = [
    "record/test_process_life.py",
    "names/test_recorded_names.py",
    "names/test_go_stacks.py",
    "runtimes/test_java_changes.py",
    "runtimes/test_java_stacks.py",
    "runtimes/test_jit_maps.py",
    "runtimes/test_python_processes.py",
    "runtimes/test_python_stacks.py",
]
# What they need beyond a minimal Debian.
TOOLS = """busybox-static g++ golang-go libc6-dbg libdebuginfod1 libfuse3-dev libllvm14
           nodejs default-jdk-headless python3-dev python3-pytest xz-utils""".split()


def fetch_interpreters():
    """There is no network where the suites run."""
    for version in ("3.8", "3.9", "3.12", "3.14"):
        python_program(version)


def pytest_command(scratch, tests):
    command = ["/usr/bin/python3", "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    command += [
        "--tb=short",
        "--durations=5",
        f"--basetemp={scratch}",
        "-m",
        "not slow and not own_daemon",
    ]
    return shlex.join(command + [f"{ROOT}/tests/e2e/{test}" for test in tests])
