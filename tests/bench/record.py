"""What `profd record` costs at 999 Hz on one busy program, once it is warm.

Usage: sudo /usr/bin/python3 tests/bench/record.py [PROGRAM...]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from support.cost import measure_cost
from support.pprof import decode_profile
from support.recording import recording
from support.workloads import stock_programs

WARM_UP_SECONDS = 5
SECONDS = 15

with tempfile.TemporaryDirectory() as scratch:
    programs, path = stock_programs(scratch, 5), Path(scratch, "profile.pb.gz")
    for name in sys.argv[1:] or ["xz", "openssl", "sqlite3", "python3", "clang++"]:
        script = (
            'read -r go; while [ -d "$0" ] && [ ! -e "$0/stop" ]; do "$@" >/dev/null 2>&1; done'
        )
        with subprocess.Popen(
            ["sh", "-c", script, scratch, *programs[name]], stdin=subprocess.PIPE
        ) as work:
            with recording(path, "-p", work.pid, "-F", 999, "--symbols", "full") as profd:
                work.stdin.close()
                time.sleep(WARM_UP_SECONDS)
                cost = measure_cost(profd.pid, [work.pid], SECONDS)
            Path(scratch, "stop").touch()
        Path(scratch, "stop").unlink()
        lost = decode_profile(path.read_bytes()).counter("lost samples")
        print(f"{name}: {cost}, {lost} lost (target 2.5%, 32 MiB)", flush=True)
