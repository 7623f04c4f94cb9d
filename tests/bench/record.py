"""What `profd record` costs at 999 Hz on one busy program, once it is warm.

Run as root with /usr/bin/python3. A build at $PROFD_BASELINE is measured too.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from always_on.builds import BUILDS, comparison, report
from support.cost import measure_cost
from support.musl import TWINS, twin_command
from support.pprof import decode_profile
from support.recording import recording
from support.workloads import stock_programs

FREQUENCY = 999
AGAIN_AND_AGAIN = 'read -r go; while [ -d "$0" ]; do "$@" >/dev/null 2>&1; done'


def measure(build, scratch, command, options):
    path = Path(scratch, "profile.pb.gz")
    command = ["sh", "-c", AGAIN_AND_AGAIN, scratch, *command]
    with subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0) as work:
        flags = ["-p", work.pid, "-F", FREQUENCY, "--symbols", "full"]
        try:
            with recording(path, *flags, program=build.program) as profd:
                work.stdin.close()
                time.sleep(options.warm_up)
                cost = measure_cost(profd.pid, [work.pid], options.seconds)
        finally:
            os.killpg(work.pid, signal.SIGKILL)
    profile = decode_profile(path.read_bytes())
    whole = profile.share(lambda sample: not sample.truncated)
    return cost, f"{whole:.2%} whole, {profile.counter('lost samples')} lost"


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument(
    "programs", nargs="*", default=["xz", "openssl", "sqlite3", "python3", "clang++"]
)
parser.add_argument("--warm-up", type=int, default=5, help="seconds before the measurement")
parser.add_argument("--seconds", type=int, default=15, help="of measurement")
parser.add_argument("--twins", action="store_true", help="compare builds for musl and for glibc")
options = parser.parse_args()


def compare_twins(scratch):
    for name in TWINS:
        print(f"{name} (target: 1.3 times)")
        costs = []
        for libc in ("glibc", "musl"):
            cost, stacks = measure(
                BUILDS[0], scratch, twin_command(name, libc, scratch, 5), options
            )
            costs.append(cost)
            ratio = len(costs) > 1 and f"{cost.share / costs[0].share:.2f} times glibc's"
            report(libc, cost, cost.for_each(cost.workload * FREQUENCY), stacks, ratio)


def compare_builds(scratch):
    programs = stock_programs(scratch, 5)
    for name in options.programs:
        print(f"{name} (target: 2.5%)")
        ours = None
        for build in BUILDS:
            cost, stacks = measure(build, scratch, programs[name], options)
            each = cost.for_each(cost.workload * FREQUENCY)
            report(build.name, cost, each, stacks, ours and comparison(ours, cost))
            ours = ours or cost


with tempfile.TemporaryDirectory() as directory:
    (compare_twins if options.twins else compare_builds)(directory)
