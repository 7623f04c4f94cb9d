"""Runs the end-to-end tests inside guests; scripts/test-guests explains the arguments."""

import json
import os
import shlex
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from support.guest import KERNELS, run_in_guest
from support.profd import ROOT

TIMEOUT = 12 * 3600
# At this rate an emulated CPU seems about as fast as a real one, and a test takes that much longer.
SLOW_CLOCK_RATE = 1 / 10
TESTS_FAILED = 1
# `cmake --install` writes to these parts of the build, which is read-only in a guest.
WRITTEN_BY_INSTALL = ["install_manifest.txt", "install_manifest_library.txt", "packaging"]


def run_pytest(kernel, directory, arguments, clock_rate=1):
    """Shows pytest's output as it comes, and gives its exit status."""
    pytest = ["/usr/bin/python3", "-m", "pytest", "-q", "-o", f"cache_dir={directory}/cache"]
    pytest += ["--ignore=tests/e2e/guests", "-m", "not slow", *arguments]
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
        guest = pool.submit(run_in_guest, script, directory, status=None, **options)
        while True:
            has_ended = wait([guest], timeout=1).done
            print(log.read(), end="", flush=True)
            if has_ended:
                return guest.result().status


def run_suite(kernel, arguments):
    """Emulation is too slow for some tests that count samples. A slow clock makes up for that, but
    would have the whole suite take hours."""
    with tempfile.TemporaryDirectory() as directory:
        status = run_pytest(kernel, directory, [*arguments, "--tb=line"])
        if status != TESTS_FAILED:
            return status
        print(f"== Linux {kernel}: those again, with a slow clock", flush=True)
        # --last-failed gives up if the arguments name a test that has passed.
        failed = json.loads((Path(directory) / "cache/v/cache/lastfailed").read_text())
        return run_pytest(kernel, directory, ["-m", "", *failed], SLOW_CLOCK_RATE)


def main(arguments):
    kernels = [arguments.pop(0)] if arguments and arguments[0] in KERNELS else KERNELS
    statuses = []
    for kernel in kernels:
        print(f"== Linux {kernel}", flush=True)
        statuses.append(run_suite(kernel, arguments))
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
