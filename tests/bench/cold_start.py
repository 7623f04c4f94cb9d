"""How much of their CPU time `profd record -F 999` keeps when many new binaries start at once.

Run as root with /usr/bin/python3. A build at $PROFD_BASELINE is measured too.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from always_on.builds import BUILDS, report
from always_on.prepared import distinct_binaries
from support.cost import Cost, bpf_statistics, cpu_seconds, memory_bytes, profiler_seconds
from support.pprof import decode_profile

# The shell stays until profd's cost has been read.
START_ALL = """
    for index in $(seq 0 $(($1 - 1))); do "$0/relay$index" $2 & done
    wait; echo $$; read -r _ || :"""


def measure(build, path, options):
    binaries = distinct_binaries(options.binaries)
    command = [build.program, "record", "-F", 999, "-o", path, "--", "sh", "-c", START_ALL]
    command += [binaries, options.binaries, options.milliseconds]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with bpf_statistics(), subprocess.Popen(list(map(str, command)), **pipes) as profd:
        shell = int(profd.stdout.readline())
        worked, (bpf, main, children) = cpu_seconds(shell), profiler_seconds(profd.pid)
        cost = Cost(worked, bpf, main, children - worked, memory_bytes(profd.pid, but=shell))
        messages = profd.communicate()[1]
        assert profd.returncode == 0, messages
    profile = decode_profile(path.read_bytes())
    kept = profile.total("cpu") / 1e9
    whole = profile.total("cpu", lambda sample: not sample.truncated) / 1e9
    lines = [f"keeps {kept / worked:.1%} of the CPU time, and {whole / worked:.1%} in whole stacks"]
    lines += ["; ".join(comment for comment in profile.comments if "samples" in comment)]
    report(build.name, *lines, f"{cost}, with profd's start")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--binaries", type=int, default=150)
parser.add_argument("--milliseconds", type=int, default=40, help="the CPU time of each")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    print(f"{options.binaries} binaries, busy for {options.milliseconds} ms each (target: 97%)")
    for build in BUILDS * options.rounds:
        measure(build, Path(scratch, "profile.pb.gz"), options)
