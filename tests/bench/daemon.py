"""What `profd run` costs. Run as root with /usr/bin/python3; docs/performance.md has the method.

cost   CPU, memory, output and slowdown at the defaults, beside each workload
peers  the same in an emulated guest, side by side with the OpenTelemetry eBPF profiler at
       $PROFD_OTEL_PROFILER (needs python3-grpcio) and perf at $PROFD_PERF
scale  5,000 processes, 2,000 binaries and 4,900 samples a second, and a tenth of that
caches where memory levels off while 100,000 new programs come and go
week   what a week of profiles takes on disk
all    cost, peers and scale
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from always_on import caches, cost, scale, week  # noqa: E402
from always_on.workloads import WORKLOADS  # noqa: E402

MODES = {
    "cost": [cost.run_here],
    "peers": [cost.run_with_peers],
    "scale": [scale.run],
    "caches": [caches.run],
    "week": [week.run],
    "all": [cost.run_here, cost.run_with_peers, scale.run],
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("mode", nargs="?", default="all", choices=MODES)
parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
parser.add_argument("--warm-up", type=int, default=55, help="seconds before the measurement")
parser.add_argument("--seconds", type=int, default=60, help="of measurement; whole intervals")
parser.add_argument("--slowdown", type=int, default=40, help="seconds to measure it for, or 0")
parser.add_argument("--load", type=float, default=1, help="scale: a factor for all of its load")
parser.add_argument("--nice", type=int, default=0, help="scale: the daemon's niceness")
parser.add_argument("--cpus", type=int, default=8, help="week: how many are busy")
parser.add_argument("--prepared", type=Path, help=argparse.SUPPRESS)
options = parser.parse_args()
if unknown := set(options.workloads) - set(WORKLOADS):
    parser.error(f"no such workload: {', '.join(unknown)}")
for run in MODES[options.mode]:
    run(options)
