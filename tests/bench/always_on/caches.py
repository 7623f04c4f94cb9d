"""Where the daemon's memory levels off, when new programs keep all its caches full."""

import os
import subprocess
import tempfile
from pathlib import Path

from always_on.prepared import PROGRAMS
from support.daemon import Daemon, Host
from support.profd import ROOT
from support.soak import take_reading

PROGRAM_COUNT, STEP = 100_000, 10_000
# The highest at which the caches have their smallest bounds. It catches most of the programs.
SAMPLE_RATE = 490


def run(_options):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch, Host() as host:
        directory = Path(scratch)
        load = directory / "daemon_load"
        source = ROOT / "tests/e2e/programs/daemon_load.c"
        subprocess.run(["gcc", "-O2", "-o", load, source], check=True)
        frequency = SAMPLE_RATE // os.cpu_count()
        daemon = Daemon(host, directory, interval="1s", frequency=frequency)
        for first in range(0, PROGRAM_COUNT, STEP):
            host.run("/usr/bin/python3", PROGRAMS / "new_programs.py", load, first, STEP)
            print(f"{first + STEP} programs: {take_reading(daemon)}", flush=True)
        daemon.stop()
