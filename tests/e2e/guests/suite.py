"""Runs the end-to-end tests inside guests; scripts/test-guests explains the arguments."""

import os
import shlex
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from support.guest import KERNELS, run_in_guest

TIMEOUT = 12 * 3600


def run_suite(kernel, arguments):
    """Shows pytest's output as it comes, and gives its exit status."""
    pytest = ["/usr/bin/python3", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    pytest += ["--ignore=tests/e2e/guests", "-m", "not slow", *arguments]
    script = f'exec >>pytest.log 2>&1; cd "$CHECKOUT"; {shlex.join(pytest)}'
    # The host's compilers and their caches serve the guest too.
    names = ["PATH", "HOME", "GOROOT", "CARGO_HOME", "RUSTUP_HOME", "JAVA_HOME"]
    env = {name: os.environ[name] for name in names if name in os.environ}
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as pool:
        options = dict(kernel=kernel, env=env, memory="4G", timeout=TIMEOUT, status=None)
        guest = pool.submit(run_in_guest, script, directory, **options)
        with open(Path(directory) / "pytest.log", "w+", errors="replace") as log:
            while True:
                has_ended = wait([guest], timeout=1).done
                print(log.read(), end="", flush=True)
                if has_ended:
                    return guest.result().status


def main(arguments):
    kernels = [arguments.pop(0)] if arguments and arguments[0] in KERNELS else KERNELS
    statuses = []
    for kernel in kernels:
        print(f"== Linux {kernel}", flush=True)
        statuses.append(run_suite(kernel, arguments))
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
