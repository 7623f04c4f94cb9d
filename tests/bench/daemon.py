"""What `profd run` costs. Run as root with /usr/bin/python3; docs/performance.md has the method.

A build at $PROFD_BASELINE is measured beside this one, except for caches, week and backend. Neither
may lie in /tmp, as the workloads get one of their own.

cost     CPU, memory, output and slowdown at the defaults, beside each workload
peers    the same in an emulated guest, side by side with the OpenTelemetry eBPF profiler at
         $PROFD_OTEL_PROFILER (needs python3-grpcio) and perf at $PROFD_PERF
scale    5,000 processes of 2,000 binaries, at the sample rate and max-cpu of 256 CPUs
off-cpu  the memory that an off-CPU profile adds, beside each workload
memory   the cost and memory that a memory profile adds, beside each workload
short    whether 70 short Python scripts and five short JVMs have their frames
caches   where memory levels off while 100,000 new programs come and go
week     whether a week of profiles fits the default store, and with how much detail
week-memory
         the same with memory = true, for the workloads on this host at the defaults
backend  the bytes and series that a node with 28 containers uploads, for each protocol
all      cost, peers, scale, off-cpu and short
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from always_on import backend, caches, cost, extra_kind, scale, short_lived, week  # noqa: E402
from always_on.workloads import WORKLOADS  # noqa: E402

MODES = {
    "cost": [cost.run_here],
    "peers": [cost.run_with_peers],
    "scale": [scale.run],
    "off-cpu": [extra_kind.run_off_cpu],
    "memory": [extra_kind.run_memory],
    "short": [short_lived.run],
    "caches": [caches.run],
    "week": [week.run],
    "week-memory": [week.run_with_memory],
    "backend": [backend.run],
    "all": [cost.run_here, cost.run_with_peers, scale.run, extra_kind.run_off_cpu, short_lived.run],
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("mode", nargs="?", default="all", choices=MODES)
parser.add_argument("workloads", nargs="*", default=list(cost.TARGETS), help=", ".join(WORKLOADS))
parser.add_argument("--warm-up", type=int, default=55, help="seconds before the measurement")
parser.add_argument("--seconds", type=int, default=60, help="of measurement; whole intervals")
parser.add_argument("--slowdown", type=int, default=40, help="seconds to measure it for, or 0")
parser.add_argument("--load", type=float, default=1, help="scale, short: a factor for the load")
parser.add_argument(
    "--nice", type=int, default=0, help="scale: the niceness that the daemon starts at"
)
parser.add_argument("--cpus", type=int, default=64, help="week: how many are busy")
parser.add_argument("--hours", type=int, default=27, help="week: how many really pass")
parser.add_argument("--profiles", type=int, default=60, help="week: how many to record")
parser.add_argument("--prepared", type=Path, help=argparse.SUPPRESS)
options = parser.parse_args()
if unknown := set(options.workloads) - set(WORKLOADS):
    parser.error(f"no such workload: {', '.join(unknown)}")
for run in MODES[options.mode]:
    run(options)
