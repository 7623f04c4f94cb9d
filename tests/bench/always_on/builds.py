"""The builds of profd that a benchmark compares: this one, and the one at $PROFD_BASELINE."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.profd import PROFD

BASELINE_VARIABLE = "PROFD_BASELINE"


@dataclass(frozen=True)
class Build:
    name: str
    program: Path

    def ceiling(self, percent):
        """The daemon's setting for that, unless the build is older than it."""
        check = [self.program, "run", "--config", os.devnull, "--check"]
        has_key = "max-cpu" in subprocess.check_output(check, text=True).split()
        return {"max_cpu": f"{min(percent, 100):.3g}%"} if has_key else {}


BUILDS = [Build("profd", PROFD)]
if baseline := os.environ.get(BASELINE_VARIABLE):
    BUILDS.append(Build("baseline", Path(baseline).resolve()))


def report(name, *lines):
    print(f"  {name}:", *filter(None, lines), sep="\n    ", flush=True)


def comparison(ours, theirs):
    """Of two Costs."""
    ratios = ours.share / theirs.share, ours.memory / theirs.memory
    return "profd takes {:.3f} of its CPU, {:.3f} of its memory".format(*ratios)
