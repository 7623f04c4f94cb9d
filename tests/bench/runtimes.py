"""Python's standard library and javac at 999 Hz: whole stacks, shares beside a peer's, and cost.

Usage: sudo /usr/bin/python3 tests/bench/runtimes.py [python|java|many]...
Python's peer is py-spy, at $PROFD_PY_SPY. Java's is the JDK's own Flight Recorder.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))
sys.path.insert(0, str(Path(__file__).parents[1] / "e2e/runtimes"))

from python_stacks import has_whole_python_stack, python_frames, runs_python

from support.conda import conda_environment
from support.cost import MIB, measure_cost, memory_bytes
from support.daemon import Daemon, Host
from support.java import java_home
from support.pprof import decode_profile
from support.pythons import python_program
from support.recording import recording

PROGRAMS = Path(__file__).parent / "always_on/programs"
WARM_UP_SECONDS, SECONDS = 5, 15
PYTHON_PROCESSES = 200


def record_work(directory, command):
    """Records from the command's first instruction. Gives the profile and the cost once warm."""
    path, gate = directory / "out.pb.gz", ["sh", "-c", 'read -r go; exec "$@"', "-"]
    with subprocess.Popen([*gate, *map(str, command)], stdin=subprocess.PIPE) as work:
        with recording(path, "-p", work.pid, "-F", 999, "--symbols", "full") as profd:
            work.stdin.close()
            time.sleep(WARM_UP_SECONDS)
            cost = measure_cost(profd.pid, [work.pid], SECONDS)
            work.wait()
    return decode_profile(path.read_bytes()), cost


def shares(stacks):
    """From (functions, count) pairs, each function's share of the samples that have it."""
    totals, whole = Counter(), 0
    for functions, count in stacks:
        totals.update(dict.fromkeys(functions, count))
        whole += count
    return Counter({function: total / whole for function, total in totals.items()}), whole


def compare(ours, theirs, peer):
    (ours, _), (theirs, count) = shares(ours), shares(theirs)
    worst = max(ours.keys() | theirs.keys(), key=lambda name: abs(ours[name] - theirs[name]))
    return f"beside {count} samples of {peer}, the widest gap is {worst}: {ours[worst]:.1%} and {theirs[worst]:.1%}"


def compare_with_py_spy(directory, command):
    """Both watch one run; py-spy stops it for each sample, which a CPU profile does not see."""
    path, theirs = directory / "both.pb.gz", directory / "py-spy.txt"
    with subprocess.Popen(list(map(str, command))) as work:
        time.sleep(1)
        with recording(path, "-p", work.pid, "-F", 999):
            flags = ["-p", work.pid, "-r", 200, "-d", 10, "-f", "raw", "--nolineno", "-o", theirs]
            command = [os.environ["PROFD_PY_SPY"], "record", *map(str, flags)]
            subprocess.run(command, check=True, capture_output=True)
        work.kill()
    ours = [
        (
            [f"{f.name.rpartition('.')[2]} ({Path(f.file).name})" for f in python_frames(s)],
            s.values[0],
        )
        for s in decode_profile(path.read_bytes()).samples
    ]
    lines = [line.rpartition(" ") for line in theirs.read_text().splitlines()]
    stacks = [([re.sub(r"\(.*/", "(", f) for f in text.split(";")], int(n)) for text, _, n in lines]
    return compare(ours, stacks, "py-spy")


def python(directory):
    for version in ("3.9", "debian", "3.14"):
        command = [
            python_program(version),
            PROGRAMS / "library_work.py",
            WARM_UP_SECONDS + SECONDS + 1,
        ]
        profile, cost = record_work(directory, command)
        whole = profile.total(where=has_whole_python_stack) / profile.total(where=runs_python)
        print(
            f"Python {version}: {whole:.2%} of {profile.total()} stacks whole; {cost}", flush=True
        )
        if "PROFD_PY_SPY" in os.environ:
            print(f"  {compare_with_py_spy(directory, command)}", flush=True)


def flight_stacks(home, path):
    command = [
        home / "bin/jfr",
        "print",
        "--json",
        "--stack-depth",
        "2048",
        "--events",
        "ExecutionSample",
        path,
    ]
    for event in json.loads(subprocess.check_output(command))["recording"]["events"]:
        methods = [frame["method"] for frame in event["values"]["stackTrace"]["frames"]]
        names = [
            f"{method['type']['name'].replace('/', '.')}.{method['name']}" for method in methods
        ]
        yield [name for name in names if name.startswith("com.sun.") and "$$Lambda" not in name], 1


def java(directory):
    """Compiles the JDK's own java.util again and again."""
    for version in (17, 21):
        home, sources, flight = (
            java_home(version),
            directory / f"jdk{version}",
            directory / "run.jfr",
        )
        archive = (
            conda_environment(f"jdk{version}", [f"openjdk {version}.*"]) / "lib/jvm/lib/src.zip"
        )
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(
                sources,
                [n for n in zipped.namelist() if re.fullmatch(r"java.base/java/util/\w+\.java", n)],
            )
        work = [PROGRAMS / "Compile.java", sources / "java.base", WARM_UP_SECONDS + SECONDS + 1]
        profile, cost = record_work(directory, [home / "bin/java", *work])

        def in_java(sample):
            return sample.labels["thread_name"] == "java"

        def is_named(sample):
            return not any(
                f.mapping and f.mapping.file == "[jit]" and not f.name for f in sample.frames
            )

        total = profile.total(where=in_java)
        whole = profile.total(where=lambda s: in_java(s) and not s.truncated) / total
        named = (
            profile.total(where=lambda s: in_java(s) and not s.truncated and is_named(s)) / total
        )
        print(
            f"Java {version}: {whole:.2%} of {total} stacks whole, {named:.2%} with every name; {cost}"
        )

        flags = [
            f"-XX:StartFlightRecording=settings=profile,filename={flight}",
            "-Xlog:jfr+startup=off",
            "-XX:FlightRecorderOptions=stackdepth=2048",
        ]
        profile, _ = record_work(directory, [home / "bin/java", *flags, *work])
        # The Flight Recorder takes a sample only while a thread runs Java code.
        ours = [
            ([n for n in s.names if n.startswith("com.sun.") and "$$Lambda" not in n], s.values[0])
            for s in profile.samples
            if in_java(s) and not s.truncated and s.frames[0].file.endswith(".java")
        ]
        print(f"  {compare(ours, flight_stacks(home, flight), 'the Flight Recorder')}", flush=True)


def many(directory):
    """The daemon, at a rate that meets each process many times, with one and then with 200 more."""
    with Host() as host:
        daemon = Daemon(host, directory, interval="", frequency=199)
        sizes = []
        for count in (1, PYTHON_PROCESSES):
            for _ in range(count):
                host.spawn(python_program("debian"), "-c", "while True: sum(range(1000))")
            readings = [time.sleep(1) or memory_bytes(daemon.pid) for _ in range(25)]
            sizes.append(max(readings) / MIB)
        seen = {s.labels["pid"] for s in daemon.profiles()[-1].samples if python_frames(s)}
    print(f"{len(seen)} Python processes take {sizes[1]:.1f} MiB, and one {sizes[0]:.1f} MiB")


with tempfile.TemporaryDirectory() as scratch:
    for name in sys.argv[1:] or ["python", "java", "many"]:
        {"python": python, "java": java, "many": many}[name](Path(scratch))
