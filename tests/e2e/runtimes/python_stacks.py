"""What the tests of CPython share."""

import re

import pytest

from support.debian import DEBIAN
from support.profd import ROOT

PROGRAMS = ROOT / "tests/e2e/programs/runtimes"
KNOWN = PROGRAMS / "known_python.py"
LINES = {
    match[1]: number
    for number, line in enumerate(KNOWN.read_text().splitlines(), 1)
    if (match := re.search(r"# @ (\w+)$", line))
}
# Each of the quick ones places its frames in another way, or finds its offsets in another way.
VERSIONS = ["3.9", "debian", "3.12", "3.14"] + [
    pytest.param(version, marks=pytest.mark.slow)
    for version in ("3.10", "3.11", "3.13", "3.13t", "3.14t")
]


def minor_of(version):
    return int(version.replace("debian", DEBIAN.python)[2:].removesuffix("t"))


def is_python(frame):
    return frame.file.endswith(".py") or frame.file.startswith("<")


def python_frames(sample):
    """Root first."""
    return [frame for frame in reversed(sample.frames) if is_python(frame)]


def bare_names(sample):
    return [frame.name.rpartition(".")[2] for frame in python_frames(sample)]


def has_whole_python_stack(sample):
    """No evaluation loop is left without its frames, but for one that is starting or ending."""
    inner = next((i for i, frame in enumerate(sample.frames) if is_python(frame)), None)
    return (
        inner is not None
        and not sample.truncated
        and "_PyEval_EvalFrameDefault" not in sample.names[inner:]
        and "[unreadable Python frame]" not in sample.names
    )


def runs_python(sample):
    return "_PyEval_EvalFrameDefault" in sample.names or any(map(is_python, sample.frames))
