"""Reads /proc, where any process or thread may end between two looks."""

import os
from contextlib import suppress
from pathlib import Path


def read(path):
    """Empty if the process is gone."""
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""


def of_each_thread(pid, name):
    with suppress(OSError):
        return [read(f"/proc/{pid}/task/{task}/{name}") for task in os.listdir(f"/proc/{pid}/task")]
    return []


def children(pid):
    return [int(child) for listing in of_each_thread(pid, "children") for child in listing.split()]


def family(pid):
    """A process and its living descendants."""
    return [pid, *(member for child in children(pid) for member in family(child))]


def open_files(*pids):
    for pid in pids:
        with suppress(OSError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    yield os.readlink(link)
