"""How many call sites of known_calls.c are counted exactly, for each compiler and level.

Usage, as root: /usr/bin/python3 tests/bench/probe_counts.py [-v]
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.probes import compare_counts, true_counts
from support.profd import ROOT

SOURCE = ROOT / "tests/e2e/programs/known_calls.c"
FRAME_POINTERS = ["-fno-omit-frame-pointer", "-fomit-frame-pointer"]


def measure(compiler, level, truth, directory):
    sites = []
    for frame_pointers in FRAME_POINTERS:
        binary = directory / "known_calls"
        subprocess.run([compiler, "-g", level, frame_pointers, "-o", binary, SOURCE], check=True)
        for function, counts in truth.items():
            sites += compare_counts(binary, function, counts, directory)
    return sites


def main(directory):
    subprocess.run(["gcc", "-DTALLY", "-o", directory / "tally", SOURCE], check=True)
    truth = true_counts(directory / "tally")
    unmarked = 0
    print("| build | call sites | agree | marked approximate | wrong and not marked |")
    for compiler, level in itertools.product(["gcc", "clang"], ["-O0", "-O1", "-O2", "-O3"]):
        sites = measure(compiler, level, truth, directory)
        wrong = [site for site in sites if site.counted != site.made]
        marked = [site for site in sites if site.reasons]
        missed = sum(not site.reasons for site in wrong)
        unmarked += missed
        figures = [len(sites), len(sites) - len(wrong), len(marked), missed]
        print(f"| {compiler} {level} |", " | ".join(map(str, figures)), "|", flush=True)
        if "-v" in sys.argv:
            print(*sorted({f"  {site}" for site in wrong + marked}), sep="\n")
    return unmarked > 0


with tempfile.TemporaryDirectory() as scratch:
    sys.exit(main(Path(scratch)))
