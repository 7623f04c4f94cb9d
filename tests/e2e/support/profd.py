"""Runs the program under test: build/profd, or the one that $PROFD names."""

import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PROFD = Path(os.environ.get("PROFD", ROOT / "build/profd")).resolve()

# Whole-host modes see only the processes started behind this prefix.
OWN_PID_NAMESPACE = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]


def plain_environment():
    """Without the variables of the tests, or any setting that would reach the daemon."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PROFD_")}


def profd(*arguments, status=0, prefix=(), timeout=120, **options):
    """Runs profd to its end and checks the exit status."""
    if options.setdefault("text", True):
        options.setdefault("errors", "replace")
    result = subprocess.run(
        [*prefix, PROFD, *map(str, arguments)], capture_output=True, timeout=timeout, **options
    )
    assert result.returncode == status, f"exit status {result.returncode}:\n{result.stderr}"
    assert "Sanitizer" not in str(result.stderr), result.stderr
    return result


def wait_until(condition, timeout=60):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value
