"""Names 10,000 random code addresses with profd, llvm-symbolizer and addr2line, and compares.

Usage: /usr/bin/python3 tests/bench/names.py [BINARY[:DEBUG_FILE]...]
The C library, with its debug file from libc6-dbg, is always among the subjects.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from support.names import Binary, compare_with_llvm, system_libc
from support.procfs import family, read
from support.profd import PROFD

ADDRESSES = 10000
ROUNDS = 3
GIVE_UP_SECONDS = 120


def note_peaks(pid, peaks):
    for member in family(pid):
        if peak := re.search(r"VmHWM:\s+(\d+)", read(f"/proc/{member}/status")):
            peaks[member] = int(peak[1]) / 1024


def measure(command, input):
    """CPU seconds and the sum of peak resident MiB, of a process and its children."""
    with open(input) as stdin:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, stdin=stdin, **quiet)
    peaks, deadline = {}, time.monotonic() + GIVE_UP_SECONDS
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        note_peaks(process.pid, peaks)
        if time.monotonic() > deadline:
            process.kill()
        time.sleep(0.002)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    assert process.returncode in (0, -9), command
    return ended[2].ru_utime + ended[2].ru_stime, sum(peaks.values()), process.returncode == 0


def best_of(command, input):
    runs = [measure(command, input)]
    while len(runs) < ROUNDS and runs[0][0] < 10:
        runs.append(measure(command, input))
    seconds, memory, finished = min(runs)
    return f"{'' if finished else 'stopped after '}{seconds:.2f} s, {memory:.0f} MiB"


def report(binary, debug_file, scratch):
    addresses = binary.random_addresses(ADDRESSES)
    (scratch / "addresses").write_text("".join(f"{address:#x}\n" for address in addresses))
    (scratch / "profile").write_bytes(binary.profile(addresses))
    (scratch / "debug").mkdir()
    (scratch / "debug/file").symlink_to(debug_file.resolve())
    flags = ["--debug-dir", scratch / "debug"]
    commands = [
        [PROFD, "symbolize", scratch / "profile", "-o", "-", *flags],
        [os.environ.get("LLVM_SYMBOLIZER", "llvm-symbolizer"), f"--obj={debug_file}"],
        ["addr2line", "-f", "-i", "-C", "-e", debug_file],
    ]
    costs = [best_of(command, scratch / "addresses") for command in commands]
    result = compare_with_llvm(binary, addresses, debug_file, flags)
    counts = [str(len(result[kind])) for kind in ("equal", "padding", "different")]
    print(f"| {' | '.join([binary.path.name, *counts, *costs])} |", flush=True)
    for difference in result["different"][:20]:
        print(*difference, sep="\n    ", file=sys.stderr)


def main():
    subjects = [system_libc()]
    for argument in sys.argv[1:]:
        binary, _, debug_file = argument.partition(":")
        subjects.append((Binary(binary), Path(debug_file or binary)))
    print("| file | equal | padding | different | profd | llvm-symbolizer | addr2line |")
    print("|---|---|---|---|---|---|---|")
    for binary, debug_file in subjects:
        with tempfile.TemporaryDirectory() as scratch:
            report(binary, debug_file, Path(scratch))


if __name__ == "__main__":
    main()
