"""Prints the share of whole stacks in Debian's own programs, from their first sample on.

Usage: sudo /usr/bin/python3 tests/bench/whole_stacks.py
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from support.recording import record
from support.workloads import counts_for, stock_programs

print("| program | samples | whole stacks | lost | deepest |\n|---|--:|--:|--:|--:|")
with tempfile.TemporaryDirectory() as scratch:
    for name, command in stock_programs(scratch, 4).items():
        profile = record(Path(scratch), *command, symbols="none", timeout=600)
        samples = list(filter(counts_for(name), profile.samples))
        total = sum(sample.values[0] for sample in samples)
        whole = sum(sample.values[0] for sample in samples if not sample.truncated)
        deepest = max(len(sample.frames) for sample in samples)
        lost = profile.counter("lost samples")
        print(f"| {name} | {total:,} | {whole / total:.2%} | {lost} | {deepest} |", flush=True)
