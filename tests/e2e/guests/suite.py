"""Runs the end-to-end tests inside guests; scripts/test-guests explains the arguments."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from support.guest import KERNELS, run_in_guest
from support.profd import ROOT

PYTEST = ["/usr/bin/python3", "-m", "pytest", "-q"]
CPUS = 2
TIMEOUT = 3 * 3600
# At this rate an emulated CPU seems about as fast as a real one, and a test takes that much longer.
SLOW_CLOCK_RATE = 1 / 10
TESTS_FAILED = 1
FAILED = "FAILED"
# `cmake --install` writes to these parts of the build, which is read-only in a guest.
WRITTEN_BY_INSTALL = ["install_manifest.txt", "install_manifest_library.txt", "packaging"]


def collect(arguments):
    """Gives {directory: the tests that the arguments select there}."""
    command = [*PYTEST, "--collect-only", "-p", "no:cacheprovider", "--ignore=tests/e2e/guests"]
    listing = subprocess.run(
        [*command, "-m", "not slow", *arguments], capture_output=True, text=True
    )
    tests = [line for line in listing.stdout.splitlines() if line.startswith("tests/")]
    if listing.returncode or not tests:
        sys.exit(f"cannot list the tests:\n{listing.stdout}{listing.stderr}")
    parts = {}
    for test in tests:
        parts.setdefault(Path(test.partition("::")[0]).parent.name, []).append(test)
    return parts


def run_pytest(kernel, directory, arguments, clock_rate=1):
    """Shows pytest's output as it comes, and gives its exit status."""
    pytest = [*PYTEST, "-o", f"cache_dir={directory}/cache", "-m", "", "--durations=3"]
    pytest += ["--numprocesses", str(CPUS), "--dist", "loadfile", *arguments]
    script = "exec >>pytest.log 2>&1\n"
    for name in WRITTEN_BY_INSTALL:
        (ROOT / "build" / name).touch()
        part = f'"$CHECKOUT"/build/{name}'
        script += f"cp -a {part} /run/{name}; mount --bind /run/{name} {part}\n"
    script += f'cd "$CHECKOUT"; {shlex.join(pytest)}'
    # The host's compilers and their caches serve the guest too.
    names = ["PATH", "HOME", "GOROOT", "CARGO_HOME", "RUSTUP_HOME", "JAVA_HOME"]
    env = {name: os.environ[name] for name in names if name in os.environ}
    options = dict(kernel=kernel, env=env, clock_rate=clock_rate, memory="4G", timeout=TIMEOUT)
    with (
        open(Path(directory) / "pytest.log", "w+", errors="replace") as log,
        ThreadPoolExecutor() as pool,
    ):
        guest = pool.submit(run_in_guest, script, directory, cpus=CPUS, status=None, **options)
        while True:
            has_ended = wait([guest], timeout=1).done
            print(log.read(), end="", flush=True)
            if has_ended:
                return guest.result().status


def run_part(kernel, tests):
    """Gives the outcome in words. Emulation is too slow for some tests that count samples. A slow
    clock makes up for that, but would have the whole suite take hours."""
    with tempfile.TemporaryDirectory() as directory:
        status = run_pytest(kernel, directory, ["--tb=line", *tests])
        if status != TESTS_FAILED:
            return FAILED if status else "passed"
        print("== those again, with a slow clock", flush=True)
        failed = json.loads((Path(directory) / "cache/v/cache/lastfailed").read_text())
        status = run_pytest(kernel, directory, failed, SLOW_CLOCK_RATE)
        return FAILED if status else f"passed, {len(failed)} only with a slow clock"


def main(arguments):
    kernels = [arguments.pop(0)] if arguments and arguments[0] in KERNELS else KERNELS
    parts, outcomes = collect(arguments), {}
    # A guest for each directory, so that one that hangs or dies costs only its own results.
    for kernel in kernels:
        for name, tests in parts.items():
            title, start = f"Linux {kernel}, {name}, {len(tests)} tests", time.monotonic()
            print(f"== {title}", flush=True)
            try:
                outcome = run_part(kernel, tests)
            except AssertionError as trouble:
                print(trouble)
                outcome = FAILED
            outcomes[f"{title}, {time.monotonic() - start:.0f} s"] = outcome
    for title, outcome in outcomes.items():
        print(f"{title}: {outcome}")
    return FAILED in outcomes.values()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
