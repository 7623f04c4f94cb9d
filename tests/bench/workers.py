"""The daemon's memory with one interpreter at work, and with 200 more.

Usage: sudo /usr/bin/python3 tests/bench/workers.py [python|php|ruby]...
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from support.cost import MIB, memory_bytes
from support.daemon import Daemon, Host
from support.profd import ROOT

PROGRAMS = ROOT / "tests/e2e/programs/runtimes"
MANY_PROCESSES = 200
# The command of each, and a function that it runs.
WORKERS = {
    "python": (["/usr/bin/python3", "-c", "while True: sum(range(1000))"], "<module>"),
    "php": (["php", "-n", PROGRAMS / "known_php.php", 100, "chain"], "Cart::total"),
    "ruby": (["ruby", PROGRAMS / "known_ruby.rb", 100, "chain"], "Object#chain"),
}


def compare_memory(directory: Path, name: str, command: list, function: str) -> None:
    """At a rate that meets each process many times."""
    with Host() as host:
        daemon = Daemon(host, directory, interval="", frequency=199)
        sizes = []
        for count in (1, MANY_PROCESSES):
            for _ in range(count):
                host.spawn("nice", "-n", 19, *command)
            readings = [time.sleep(1) or memory_bytes(daemon.pid) for _ in range(25)]
            sizes.append(max(readings) / MIB)
        seen = {s.labels["pid"] for s in daemon.profiles()[-1].samples if function in s.names}
    print(f"{len(seen)} {name} processes take {sizes[1]:.1f} MiB, and one {sizes[0]:.1f} MiB")


for name in sys.argv[1:] or WORKERS:
    with tempfile.TemporaryDirectory() as scratch:
        compare_memory(Path(scratch), name, *WORKERS[name])
