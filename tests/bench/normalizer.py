"""Times libprofd's normalizer, beside blazesym's if $BLAZESYM_HEADER and $BLAZESYM_LIBRARY name
its blazesym.h and libblazesym_c.so. Exits with 1 if libprofd is the slower in any case."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FILES = 20
BATCH = 100
REPEATS = 5


def build(directory):
    source = Path(__file__).with_suffix(".c")
    variants = {"libprofd": (ROOT / "include", ROOT / "build/libprofd.so")}
    if "BLAZESYM_LIBRARY" in os.environ:
        header, library = os.environ["BLAZESYM_HEADER"], os.environ["BLAZESYM_LIBRARY"]
        variants["blazesym"] = (Path(header).parent, Path(library))
    for name, (include, library) in variants.items():
        flags = ["-O2", f"-D{name.upper()}", f"-I{include}", f"-Wl,-rpath,{library.parent}"]
        subprocess.run(["gcc", *flags, source, library, "-o", directory / name], check=True)
    for number in range(FILES):
        command = ["gcc", "-shared", "-xc", "-", "-o", directory / f"{number}.so"]
        subprocess.run(command, input=f"int f{number};", text=True, check=True)
    return list(variants)


def measure(directory, name, *settings):
    command = [directory / name, *map(str, settings)]
    return float(subprocess.check_output(command, cwd=directory))


def main():
    is_slower = False
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        names = build(directory)
        print(f"CPU µs for {BATCH} addresses in {FILES} files, median of {REPEATS}\n")
        print(f"| mappings | source | caches | {' | '.join(names)} |")
        print("|---" * (3 + len(names)) + "|")
        for mappings, query, cache in itertools.product([100, 50_000], [0, 1], [0, 1]):
            runs = [
                [measure(directory, name, mappings, BATCH, query, cache) for name in names]
                for _ in range(REPEATS)
            ]
            times = [statistics.median(column) for column in zip(*runs, strict=True)]
            cells = [f"{mappings:,}", "ioctl" if query else "text", "warm" if cache else "off"]
            print(f"| {' | '.join(cells + [f'{time:,.1f}' for time in times])} |", flush=True)
            is_slower |= times[0] > min(times)
    return is_slower


if __name__ == "__main__":
    sys.exit(main())
