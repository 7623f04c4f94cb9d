"""Process churn, reloads and backend outages: memory and descriptors must stay flat."""

import argparse
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from support.profd import ROOT  # noqa: E402
from support.soak import soak  # noqa: E402

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=30)
minutes = parser.parse_args().minutes
with tempfile.TemporaryDirectory() as scratch:
    load = Path(scratch, "daemon_load")
    subprocess.run(
        ["gcc", "-O2", "-o", load, ROOT / "tests/e2e/programs/daemon_load.c"], check=True
    )
    soak(minutes * 60, load, Path(scratch), functools.partial(print, flush=True))
