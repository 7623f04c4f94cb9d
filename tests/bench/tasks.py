"""What polling goroutines and asyncio tasks costs `record --wall`, and how true a wait's time is.

Usage, as root: /usr/bin/python3 tests/bench/tasks.py [SECONDS]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.cost import MIB, own_seconds
from support.names import go_build
from support.pprof import read_profile
from support.procfs import read
from support.recording import recording
from support.tasks import GO_SOURCE, PIPES, PYTHON_SOURCE, Scene

# Long enough for the credit of the first polls to be spent, and the first batch to be named.
SETTLING_SECONDS = 5


def peak_memory(pid: int) -> int:
    return int(read(f"/proc/{pid}/status").split("VmHWM:")[1].split()[0]) * 1024


def measure(name: str, command: list, function: str, path: Path, seconds: float) -> None:
    with subprocess.Popen(list(map(str, command)), **PIPES) as process:
        process.stdout.readline()
        with recording(path, "--wall", "-p", process.pid) as recorder:
            time.sleep(SETTLING_SECONDS)
            before = own_seconds(recorder.pid)
            time.sleep(seconds)
            share = (own_seconds(recorder.pid) - before) / seconds
            process.stdin.write("\n")
            while process.stdout.readline() != "done\n":
                pass
            time.sleep(1)
            memory = peak_memory(recorder.pid)
        process.kill()
    wait = Scene(path, read_profile(path), {}, "").seconds(function)
    print(f"{name}: {share:.1%} of a CPU, {memory / MIB:.0f} MiB; a wait of 1 s got {wait:.3f} s")


def main() -> None:
    seconds = float(sys.argv[1]) if len(sys.argv) > 1 else 10
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "out.pb.gz"
        program = go_build([GO_SOURCE], Path(directory) / "waits", "-ldflags=-s -w")
        # A process that ticks every 5 ms has to be read in each poll.
        for kind, start in [("idle", []), ("ticking", ["env", "TICKS=1"])]:
            for count in (10, 10_000, 100_000):
                command = [*start, program, "idle", "1s", count]
                measure(f"{count} goroutines, {kind}", command, "main.later", path, seconds)
            for count in (10, 1000, 10_000):
                command = [*start, sys.executable, PYTHON_SOURCE, "later", 1, count]
                measure(f"{count} asyncio tasks, {kind}", command, "later", path, seconds)


if __name__ == "__main__":
    main()
