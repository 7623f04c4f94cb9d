"""Whether the daemon has the frames of Python scripts and JVMs that live only for a moment."""

import subprocess
import tempfile
from pathlib import Path

from always_on.builds import BUILDS, report
from always_on.prepared import PROGRAMS
from always_on.profilers import Profd
from always_on.workloads import prepare
from support.cost import Cost, bpf_statistics, cpu_seconds, profiler_seconds
from support.daemon import Host

# Each program prints the CPU seconds that it has spent in its own function.
ONE_AFTER_ANOTHER = 'for _ in $(seq $0); do "$@"; done; echo; read -r _'


def cases():
    python = ["/usr/bin/python3", PROGRAMS / "short_script.py", 0.06]
    java = ["java", "-cp", prepare(), "ShortJob", 1]
    return [
        ("Python scripts of 60 ms", 70, python, "python", "own_function"),
        ("JVMs of 1 s", 5, java, "java", "ShortJob.ownFunction"),
    ]


def run_programs(host, count, command):
    """Gives the CPU time in their own function, and all of it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    shell = host.spawn("sh", "-c", ONE_AFTER_ANOTHER, count, *command, **pipes)
    own = sum(float(shell.stdout.readline()) for _ in range(count))
    shell.stdout.readline()
    return own, cpu_seconds(shell.pid)


def describe(profd, program, function):
    profiles = profd.daemon.profiles()
    samples = [s for p in profiles for s in p.samples if program in s.labels.get("exe", "")]
    count = sum(sample.values[0] for sample in samples)
    own = sum(sample.values[0] for sample in samples if function in sample.names)
    cut = sum(sample.values[0] for sample in samples if sample.truncated)
    return f"{own / max(count, 1):.1%} of {count} samples have it; {cut} are marked truncated"


def measure(title, count, command, program, function):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, Host() as host:
        host.run("mount", "-t", "tmpfs", "tmp", "/tmp")
        daemons = [Profd(host, Path(scratch), build) for build in BUILDS]
        with bpf_statistics():
            before = [profiler_seconds(profd.pid) for profd in daemons]
            own, worked = run_programs(host, count, command)
            after = [profiler_seconds(profd.pid) for profd in daemons]
        print(f"{count} {title} spend {own / worked:.1%} of their CPU time in their own function")
        for profd, early, late in zip(daemons, before, after, strict=True):
            cost = Cost.between((0, *early), (worked, *late), profd.memory())
            profd.daemon.stop()
            report(profd.name, describe(profd, program, function), cost)


def run(options):
    for title, count, *rest in cases():
        measure(title, round(count * options.load), *rest)
