"""What `--wall` costs PostgreSQL under pgbench, and how near `throttled` comes to cpu.stat.

Usage, as root: /usr/bin/python3 tests/bench/wall.py [cost] [throttled]
"""

import bisect
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.cpu_limit import cpu_limit
from support.names import PROGRAMS
from support.postgres import postgres
from support.pprof import read_profile
from support.procfs import family
from support.recording import recording
from support.wall import time_in

# The machine's speed drifts, so windows are short and many.
TURNS = 20
WINDOW = 0.8
# profd meets PostgreSQL's files meanwhile, as it would once in a longer recording.
SETTLING = 1.5
# The disk would hide the cost, and add its own noise.
SETTINGS = {"fsync": "off", "synchronous_commit": "off", "autovacuum": "off"}
LOADS = {"contended": [], "read-only": ["--select-only"]}


def window():
    start = time.time()
    time.sleep(WINDOW)
    return start, time.time()


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        yield


def take_turns(modes):
    """Gives for each mode its turns: the windows before, with and after it."""
    turns, before = {name: [] for name in modes}, window()
    for _ in range(TURNS):
        for name, mode in modes.items():
            with mode():
                time.sleep(SETTLING)
                during = window()
            time.sleep(0.1)
            turns[name].append((before, during, before := window()))
    return turns


def measure_load(server, name, modes, directory):
    prefix = directory / name
    flags = ["--no-vacuum", "--client", 8, "--time", 3600, "--log", f"--log-prefix={prefix}"]
    with subprocess.Popen(server.command("pgbench", *flags, *LOADS[name])) as pgbench:
        time.sleep(2)
        turns = take_turns(modes)
        time.sleep(1)
        pgbench.terminate()
    with open(f"{prefix}.{pgbench.pid}") as log:
        rows = (line.split() for line in log if line.endswith("\n"))
        ends = sorted(int(row[4]) + int(row[5]) / 1e6 for row in rows)

    def rate(span):
        return (bisect.bisect(ends, span[1]) - bisect.bisect(ends, span[0])) / (span[1] - span[0])

    plain = [rate(turn[0]) for each in turns.values() for turn in each]
    print(f"{name}: {statistics.median(plain):.0f} transactions a second")
    for mode, each in turns.items():
        losses = [100 - 200 * rate(during) / (rate(a) + rate(b)) for a, during, b in each]
        low, median, high = statistics.quantiles(losses)
        print(f"  {mode}: {median:.1f}% fewer (quartiles {low:.1f}% and {high:.1f}%; target: 3%)")


def measure_cost(directory):
    holder = directory / "holder"
    subprocess.run(["gcc", "-o", holder, PROGRAMS / "bare_hooks.c"], check=True)
    with postgres(**SETTINGS) as server:
        output = [directory / "out.pb.gz", "-p", server.pid]
        modes = {
            "bare hooks": lambda: running(holder, "cpu-clock", "sched_switch", "sched_wakeup"),
            "--wall": lambda: recording(*output, "--wall"),
            "--wall --wakers": lambda: recording(*output, "--wall", "--wakers"),
        }
        for name in LOADS:
            measure_load(server, name, modes, directory)


def measure_throttling(directory):
    with cpu_limit(20_000, 100_000) as limit, postgres(**SETTINGS) as server:
        for pid in family(server.pid):
            with suppress(ProcessLookupError):
                (limit.directory / "cgroup.procs").write_text(str(pid))
        for clients in [1, 8]:
            with recording(directory / "out.pb.gz", "--wall", "-p", server.pid):
                before = limit.throttled()
                server.run("pgbench", "--client", clients, "--select-only", "--time", 10)
                throttled = limit.throttled() - before
            found = time_in(read_profile(directory / "out.pb.gz"), state="throttled")
            print(
                f"{clients} clients: {found / 1e9:.2f} s, and {throttled / 1e9:.2f} s in cpu.stat"
            )


if __name__ == "__main__":
    asked = sys.argv[1:] or ["cost", "throttled"]
    with tempfile.TemporaryDirectory() as folder:
        if "cost" in asked:
            measure_cost(Path(folder))
        if "throttled" in asked:
            measure_throttling(Path(folder))
