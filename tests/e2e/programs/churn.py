"""Starts short processes without end, for a sixth of a CPU: churn.py LOAD SCRATCH.

When its input closes, it prints how many there were, and its CPU seconds with theirs.
"""

import itertools
import os
import select
import subprocess
import sys
import time
from pathlib import Path

CPU_SHARE = 1 / 6
load, scratch = Path(sys.argv[1]), Path(sys.argv[2])


def cpu_seconds():
    return sum(os.times()[:4])


def run_new_program(serial):
    """One that profd has never seen, and that is deleted while it runs."""
    program = scratch / f"new{serial}"
    program.write_bytes(load.read_bytes() + str(serial).encode())
    program.chmod(0o700)
    with subprocess.Popen([program, "0.02", "5"]):
        program.unlink()


def run_killed_program(_):
    with subprocess.Popen([load]) as process:
        time.sleep(0.02)
        process.kill()


def command(*words):
    return lambda _: subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


THREADED = "import sqlite3, threading; threading.Thread(target=sum, args=[range(10**5)]).start()"
JOBS = [
    run_new_program,
    command("sh", "-c", "seq 9999 | sort -r | gzip | sha256sum"),
    run_killed_program,
    command("sh", "-c", "for i in 1 2 3 4 5 6 7 8; do env true; done"),
    command(sys.executable, "-S", "-c", THREADED),
]

began = time.monotonic()
for serial, job in enumerate(itertools.cycle(JOBS)):
    job(serial)
    pause = cpu_seconds() / CPU_SHARE - (time.monotonic() - began)
    if select.select([sys.stdin], [], [], max(pause, 0))[0]:
        break
print(Path("/proc/sys/kernel/ns_last_pid").read_text().strip(), cpu_seconds())
