"""Python's standard library and javac at 999 Hz: whole stacks, shares beside a peer's, and cost.

Usage: sudo /usr/bin/python3 tests/bench/runtimes.py [python|java|php|many]...
Python's peer is py-spy, at $PROFD_PY_SPY. Java's is the JDK's own Flight Recorder.
"""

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
from support.procfs import children
from support.profd import wait_until
from support.pythons import python_program
from support.recording import recording

PROGRAMS = Path(__file__).parent / "always_on/programs"
WARM_UP_SECONDS, SECONDS = 5, 15
WORK_SECONDS = WARM_UP_SECONDS + SECONDS + 1
MANY_PROCESSES = 200


def record_work(directory, command):
    """Records from the command's first instruction. Gives the profile and the cost once warm."""
    path, gate = directory / "out.pb.gz", ["sh", "-c", 'read -r go; exec "$@"', "-"]
    with (
        subprocess.Popen([*gate, *map(str, command)], stdin=subprocess.PIPE) as work,
        recording(path, "-p", work.pid, "-F", 999, "--symbols", "full") as profd,
    ):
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
    gap = f"{worst}, with {ours[worst]:.1%} and {theirs[worst]:.1%}"
    print(f"  beside {count} samples of {peer}, the widest gap is {gap}", flush=True)


def compare_with_py_spy(directory, command):
    """Both watch one run; py-spy stops it for each sample, which a CPU profile does not see."""
    path, listing = directory / "both.pb.gz", directory / "py-spy.txt"
    with subprocess.Popen(list(map(str, command))) as work:
        time.sleep(1)
        with recording(path, "-p", work.pid, "-F", 999):
            flags = ["-p", work.pid, "-r", 200, "-d", 10, "-f", "raw", "--nolineno", "-o", listing]
            command = [os.environ["PROFD_PY_SPY"], "record", *map(str, flags)]
            subprocess.run(command, check=True, capture_output=True)
        work.kill()
    ours, theirs = [], []
    for sample in decode_profile(path.read_bytes()).samples:
        ours.append(
            ([f"{f.name} {Path(f.file).name}" for f in python_frames(sample)], sample.values[0])
        )
    for line in listing.read_text().splitlines():
        frames = re.findall(r"([^;]+?) \(([^;]+)\)", line)
        theirs.append(
            ([f"{name} {Path(file).name}" for name, file in frames], int(line.split()[-1]))
        )
    compare(ours, theirs, "py-spy")


def python(directory):
    for version in ("3.9", "debian", "3.14"):
        command = [python_program(version), PROGRAMS / "library_work.py", WORK_SECONDS]
        profile, cost = record_work(directory, command)
        whole = profile.total(where=has_whole_python_stack) / profile.total(where=runs_python)
        print(f"Python {version}: {whole:.2%} of {profile.total()} stacks whole; {cost}")
        if "PROFD_PY_SPY" in os.environ:
            compare_with_py_spy(directory, command)


def of_javac(names):
    return [name for name in names if name.startswith("com.sun.") and "$$Lambda" not in name]


def compare_with_flight_recorder(directory, home, work):
    path = directory / "run.jfr"
    flags = [f"-XX:StartFlightRecording=jdk.ExecutionSample#period=3ms,filename={path}"]
    flags += ["-Xlog:jfr+startup=off", "-XX:FlightRecorderOptions=stackdepth=2048"]
    # Without these, it guesses at inlined methods where profd does not.
    flags += ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
    profile, _ = record_work(directory, [home / "bin/java", *flags, *work])
    # The Flight Recorder takes a sample only while a thread runs Java code.
    running = [s for s in profile.samples if s.frames[0].file.endswith(".java") and not s.truncated]
    ours = [(of_javac(sample.names), sample.values[0]) for sample in running]
    flags = ["--stack-depth", "2048", "--events", "ExecutionSample"]
    text = subprocess.check_output([home / "bin/jfr", "print", *flags, path], text=True)
    events = text.split("jdk.ExecutionSample")[1:]
    theirs = [(of_javac(re.findall(r"^ +([\w.$<>]+)\(", event, re.M)), 1) for event in events]
    compare(ours, theirs, "the Flight Recorder")


def unpack_java_util(version, directory):
    archive = conda_environment(f"jdk{version}", [f"openjdk {version}.*"]) / "lib/jvm/lib/src.zip"
    with zipfile.ZipFile(archive) as zipped:
        names = [n for n in zipped.namelist() if re.fullmatch(r"java.base/java/util/\w+.java", n)]
        zipped.extractall(directory, names)
    return directory / "java.base"


def java(directory):
    """Compiles the JDK's own java.util again and again."""
    for version in (17, 21):
        sources = unpack_java_util(version, directory / f"jdk{version}")
        home, work = java_home(version), [PROGRAMS / "Compile.java", sources, WORK_SECONDS]
        profile, cost = record_work(directory, [home / "bin/java", *work])
        profile.samples = [s for s in profile.samples if s.labels["thread_name"] == "java"]
        whole = profile.share(is_whole_and_named)
        print(f"Java {version}: {whole:.2%} of {profile.total()} stacks whole; {cost}")
        compare_with_flight_recorder(directory, home, work)


def is_whole_and_named(sample):
    unnamed = (frame.mapping for frame in sample.frames if not frame.name)
    return not sample.truncated and not any(mapping.file == "[jit]" for mapping in unnamed)


def php(directory):
    """The daemon at its own rate: its share of the CPU, and the memory for many workers."""
    work = [PROGRAMS.parents[2] / "e2e/programs/runtimes/twig_work.php", WORK_SECONDS + SECONDS]
    with Host() as host:
        daemon = Daemon(host, directory, interval="1m", frequency=19)
        starter = host.spawn("php", *work)
        (pid,) = wait_until(lambda: children(starter.pid))
        time.sleep(WARM_UP_SECONDS)
        print(f"PHP: {measure_cost(daemon.pid, [pid], 2 * SECONDS)}")
    known = work[0].with_name("known_php.php")
    compare_memory(directory, "PHP", ["php", "-n", known, 100, "chain"], "Cart::total")


def compare_memory(directory, name, command, function):
    """The daemon, at a rate that meets each process many times, with one and then with 200 more."""
    with Host() as host:
        daemon = Daemon(host, directory, interval="", frequency=199)
        sizes = []
        for count in (1, MANY_PROCESSES):
            for _ in range(count):
                host.spawn(*command)
            readings = [time.sleep(1) or memory_bytes(daemon.pid) for _ in range(25)]
            sizes.append(max(readings) / MIB)
        seen = {s.labels["pid"] for s in daemon.profiles()[-1].samples if function in s.names}
    print(f"{len(seen)} {name} processes take {sizes[1]:.1f} MiB, and one {sizes[0]:.1f} MiB")


def many(directory):
    command = [python_program("debian"), "-c", "while True: sum(range(1000))"]
    compare_memory(directory, "Python", command, "<module>")


with tempfile.TemporaryDirectory() as scratch:
    for name in sys.argv[1:] or ["python", "java", "php", "many"]:
        {"python": python, "java": java, "php": php, "many": many}[name](Path(scratch))
