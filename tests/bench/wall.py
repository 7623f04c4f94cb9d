"""What `--wall` costs PostgreSQL under pgbench, and how near `throttled` comes to cpu.stat.

Usage, as root: /usr/bin/python3 tests/bench/wall.py [cost] [throttled]
"""

import re
import statistics
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.cpu_limit import cpu_limit
from support.postgres import postgres
from support.pprof import read_profile
from support.procfs import family
from support.recording import recording
from support.wall import time_in

TURNS = 20
SECONDS = 2
# The disk would hide the cost, and add its own noise.
SETTINGS = {"fsync": "off", "synchronous_commit": "off", "autovacuum": "off"}
LOADS = {"contended": ["--client", 8], "read-only": ["--client", 8, "--select-only"]}
MODES = [["--wall"], ["--wall", "--wakers"]]


def transactions_a_second(server, load, seconds=SECONDS):
    output = server.run("pgbench", "--no-vacuum", "--time", seconds, *load)
    return float(re.search(r"tps = ([\d.]+)", output)[1])


def measure_cost(directory):
    with postgres(**SETTINGS) as server:
        for name, load in LOADS.items():
            slowdowns = {" ".join(mode): [] for mode in MODES}
            plain = [transactions_a_second(server, load)]
            for _ in range(TURNS):
                for mode in MODES:
                    flags = [*mode, "--symbols", "full", "-p", server.pid]
                    with recording(directory / "out.pb.gz", *flags):
                        # profd meets PostgreSQL's files, as it would once in a longer recording.
                        transactions_a_second(server, load, 1)
                        recorded = transactions_a_second(server, load)
                    plain.append(transactions_a_second(server, load))
                    slowdown = 1 - recorded / statistics.mean(plain[-2:])
                    slowdowns[" ".join(mode)].append(100 * slowdown)
            print(f"{name}: {statistics.median(plain):.0f} transactions a second")
            for mode, turns in slowdowns.items():
                low, median, high = statistics.quantiles(turns)
                print(f"  {mode}: {median:.1f}% fewer (quartiles {low:.1f}% and {high:.1f}%)")


def measure_throttling(directory):
    with cpu_limit(20_000, 100_000) as limit, postgres(**SETTINGS) as server:
        for pid in family(server.pid):
            with suppress(ProcessLookupError):
                (limit.directory / "cgroup.procs").write_text(str(pid))
        for clients in [1, 8]:
            with recording(directory / "out.pb.gz", "--wall", "-p", server.pid):
                before = limit.throttled()
                transactions_a_second(server, ["--client", clients, "--select-only"], 10)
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
