"""Roslyn at 999 Hz: whole stacks, and shares beside those of .NET's own profiler in the same run.

Usage: sudo /usr/bin/python3 tests/bench/roslyn.py [VERSION]...
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from nettrace import read_samples
from support.dotnet import Dotnet
from support.recording import record, samples_in

ROOT = "Microsoft.CodeAnalysis.CommonCompiler.CompileAndEmit"


def shares(stacks: list[tuple[list[str], int]]) -> Counter:
    totals, whole = Counter(), sum(count for _, count in stacks)
    for names, count in stacks:
        totals.update({name: count / whole for name in names if name.startswith("Microsoft.")})
    return totals


def compare(dotnet: Dotnet, directory: Path) -> None:
    """On one thread, since the runtime's profiler also samples those that wait."""
    trace = directory / "own.nettrace"
    command = dotnet.compile_copies(
        directory,
        100,
        "-parallel-",
        EnableDiagnostics=1,
        EnableEventPipe=1,
        EventPipeOutputPath=trace,
        EventPipeConfig="Microsoft-DotNETCore-SampleProfiler:0:5",
    )
    profile = record(directory, *command, timeout=600)
    ours = shares([(sample.names, sample.values[0]) for sample in samples_in(profile, ROOT)])
    samples = [names for names in read_samples(trace) if ROOT in names]
    theirs = shares([(names, 1) for names in samples])
    gaps = Counter({name: abs(ours[name] - theirs[name]) for name in ours | theirs})
    wide = sum(gap > 0.05 for gap in gaps.values())
    print(f"  beside {len(samples)} samples, {wide} of {len(gaps)} methods differ by over 5 points")
    for name, _ in gaps.most_common(3):
        print(f"  {name} has {ours[name]:.1%} and {theirs[name]:.1%}")
    # It samples a thread only where that stops for the garbage collector.
    [(leaf, count)] = Counter(names[0] for names in samples).most_common(1)
    print(f"  {count / len(samples):.1%} of its samples are in {leaf}", flush=True)


for version in map(int, sys.argv[1:] or [8, 9, 10]):
    with tempfile.TemporaryDirectory() as scratch:
        sdk, folder = Dotnet(version), Path(scratch)
        compiled = record(folder, *sdk.compile_copies(folder, 300), timeout=600)
        whole = compiled.share(lambda sample: not sample.truncated)
        print(f".NET {version}: {whole:.2%} of {compiled.total()} stacks whole", flush=True)
        compare(sdk, folder)
