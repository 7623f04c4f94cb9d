"""Runs the libFuzzer targets of build-asan. scripts/fuzz builds them and calls this."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds
from support.cost import own_seconds

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build-asan"
TARGETS = sorted(path.name.removesuffix("_fuzz.c") for path in HERE.glob("*_fuzz.c"))
# Far beyond what any input should take, even on a busy host.
SECONDS_PER_INPUT = 60
ENVIRONMENT = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:quarantine_size_mb=16",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def write_seeds(name, directory):
    (directory / "seeds").mkdir(parents=True, exist_ok=True)
    (directory / "corpus").mkdir(exist_ok=True)
    for index, seed in enumerate(getattr(seeds, name)()):
        (directory / "seeds" / str(index)).write_bytes(seed)


def end_after_cpu_time(pid, seconds):
    """libFuzzer's own limit is by the clock, so a busy host would shorten the run."""
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if own_seconds(pid) >= seconds:
            os.kill(pid, signal.SIGUSR1)
            return
        time.sleep(1)


def fuzz(name, options):
    """Prints one line, and the report of what was found. Gives whether all went well."""
    directory = options.directory / name
    shutil.rmtree(directory / "seeds", ignore_errors=True)
    write_seeds(name, directory)
    if options.quick:
        # The same inputs each time, whatever the load, the addresses and the earlier runs.
        limits = [f"-runs={options.quick}", "-seed=1", "-reload=0", "-use_cmp=0", "seeds"]
    else:
        limits = ["corpus", "seeds"]
    command = [BUILD / f"tests/fuzz/{name}_fuzz", f"-timeout={SECONDS_PER_INPUT}", *limits]
    with open(directory / "log", "w") as log:
        process = subprocess.Popen(
            [*command, "-print_final_stats=1", f"-artifact_prefix={directory}/"],
            cwd=directory,
            env=os.environ | ENVIRONMENT,
            stdout=log,
            stderr=log,
        )
    if not options.quick:
        end_after_cpu_time(process.pid, options.seconds)
    _, status, usage = os.wait4(process.pid, 0)
    log = (directory / "log").read_text(errors="replace")
    runs = ["0", *re.findall(r"number_of_executed_units: (\d+)", log)][-1]
    edges = ["0", *re.findall(r" cov: (\d+)", log)][-1]
    seconds = usage.ru_utime + usage.ru_stime
    summary = f"{name:12}{seconds:7.1f} CPU s {int(runs):12,} runs {edges:>6} edges"
    report = re.split(r"^#\d+\t.*\n", log, flags=re.M)[-1]
    print(f"{summary}  FAILED\n{report}" if status else summary, flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=int, default=600, help="of CPU time each (default: 600)")
    parser.add_argument("--quick", type=int, metavar="RUNS", help="only so many runs of each")
    parser.add_argument("--jobs", type=int, default=1, help="targets at a time (default: 1)")
    parser.add_argument(
        "--directory",
        type=lambda text: Path(text).resolve(),
        default=BUILD / "fuzzing",
        help="for each target's corpus, log and findings (default: build-asan/fuzzing)",
    )
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no target {min(unknown)} (choose from {', '.join(TARGETS)})")
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda name: fuzz(name, options), options.targets or TARGETS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
