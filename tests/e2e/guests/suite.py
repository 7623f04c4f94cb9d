"""Runs the end-to-end tests inside guests; scripts/test-guests explains the arguments."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from support.guest import CLOCK_RATES, KERNELS, run_in_guest
from support.profd import ROOT

PYTEST = ["/usr/bin/python3", "-m", "pytest", "-q"]
CPUS = 2
TIMEOUT = 3 * 3600
NO_TESTS = 5
FAILED = "FAILED"
# `cmake --install` writes to these parts of the build, which is read-only in a guest.
WRITTEN_BY_INSTALL = ["install_manifest.txt", "install_manifest_library.txt", "packaging"]


def collect(arguments):
    """Gives {(directory, mark): the tests that the arguments select there}."""
    command = [*PYTEST, "--collect-only", "-p", "no:cacheprovider", "--ignore=tests/e2e/guests"]

    def listed(*selection):
        listing = subprocess.run([*command, *selection], capture_output=True, text=True)
        if listing.returncode not in (0, NO_TESTS):
            sys.exit(f"cannot list the tests:\n{listing.stdout}{listing.stderr}")
        return [line for line in listing.stdout.splitlines() if line.startswith("tests/")]

    marks = {test: mark for mark in CLOCK_RATES for test in listed(*arguments, "-m", mark)}
    parts = {}
    for test in listed("-m", "not slow", *arguments):
        directory = Path(test.partition("::")[0]).parent.name
        parts.setdefault((directory, marks[test]), []).append(test)
    return parts or sys.exit("no test is selected")


def run_pytest(kernel, directory, tests, clock_rate):
    """Shows pytest's output as it comes, and gives its exit status."""
    pytest = [*PYTEST, "-p", "no:cacheprovider", "-m", "", "--durations=3", "--tb=short"]
    pytest += ["--numprocesses", str(CPUS), "--dist", "loadfile", *tests]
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


def main(arguments):
    kernels = [arguments.pop(0)] if arguments and arguments[0] in KERNELS else KERNELS
    parts, outcomes = collect(arguments), {}
    # A guest for each directory, so that one that hangs or dies costs only its own results.
    for kernel in kernels:
        for (name, mark), tests in parts.items():
            title, start = f"Linux {kernel}, {name}, {mark}, {len(tests)} tests", time.monotonic()
            print(f"== {title}", flush=True)
            try:
                with tempfile.TemporaryDirectory() as directory:
                    status = run_pytest(kernel, directory, tests, CLOCK_RATES[mark])
                outcome = FAILED if status else "passed"
            except AssertionError as trouble:
                print(trouble)
                outcome = FAILED
            outcomes[f"{title}, {time.monotonic() - start:.0f} s"] = outcome
    for title, outcome in outcomes.items():
        print(f"{title}: {outcome}")
    return FAILED in outcomes.values()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
