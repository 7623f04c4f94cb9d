#!/usr/bin/python3
"""Stands in for the installed profd, as $PROFD, so that the service takes a test's profiles.

`record` starts the unit with the same settings, puts the targets into the one cgroup that it
samples, and writes what it stored. Every other command goes to the real program.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

PROGRAM = shutil.which("profd")
if sys.argv[1] != "record":
    assert sys.argv[1] != "run", "this daemon would run outside the unit"
    os.execv(PROGRAM, [PROGRAM, *sys.argv[1:]])

os.environ["PROFD"] = PROGRAM
sys.path[0] = str(Path(__file__).parents[1])
from support.service import Service  # noqa: E402

CGROUP = Path("/sys/fs/cgroup/recorded")

parser = argparse.ArgumentParser()
parser.add_argument("-F", dest="frequency", default=99)
parser.add_argument("--symbols", default="full")
parser.add_argument("--off-cpu", action="store_true")
for flag in ("--maps", "--debug-dir"):
    parser.add_argument(flag, default="")
parser.add_argument("-o", dest="output")
parser.add_argument("-p", dest="pids")
parser.add_argument("-d", dest="seconds", type=lambda text: float(text.removesuffix("s")))
parser.add_argument("command", nargs="*")
settings = vars(parser.parse_args(sys.argv[2:]))
output, pids, seconds, command = map(settings.pop, ("output", "pids", "seconds", "command"))

CGROUP.mkdir(exist_ok=True)
members = CGROUP / "cgroup.procs"
for pid in pids.split(",") if pids else []:
    members.write_text(pid)
service = Service()
service.start(cgroup=CGROUP, **settings)
if command:
    subprocess.run(command, preexec_fn=lambda: members.write_text("0"))
else:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    print("recording", file=sys.stderr, flush=True)
    signal.sigtimedwait([signal.SIGINT], seconds or 3600)
sys.stderr.write(service.finish(output, *["--off-cpu"] * settings["off_cpu"]))
