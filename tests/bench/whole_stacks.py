"""Prints the share of whole stacks in Debian's programs and musl's, from their first sample on.

Usage: sudo /usr/bin/python3 tests/bench/whole_stacks.py
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from support.musl import TWINS, twin_command
from support.recording import record
from support.workloads import counts_for, stock_programs

print("| program | samples | whole stacks | lost | deepest |\n|---|--:|--:|--:|--:|")
with tempfile.TemporaryDirectory() as scratch:
    programs = stock_programs(scratch, 4)
    programs |= {f"{name}, musl": twin_command(name, "musl", scratch, 4) for name in TWINS}
    for name, command in programs.items():
        profile = record(Path(scratch), *command, symbols="none", timeout=600)
        samples = list(filter(counts_for(name), profile.samples))
        total = sum(sample.values[0] for sample in samples)
        whole = sum(sample.values[0] for sample in samples if not sample.truncated)
        deepest = max(len(sample.frames) for sample in samples)
        lost = profile.counter("lost samples")
        print(f"| {name} | {total:,} | {whole / total:.2%} | {lost} | {deepest} |", flush=True)
