"""profd takes a high scheduling priority for itself alone."""

import os
from pathlib import Path

import pytest

from support.procfs import family
from support.recording import record, recording


def raise_by(niceness):
    """A prefix that gives this niceness, whatever the tests' own is."""
    return ["nice", "-n", str(niceness - os.getpriority(os.PRIO_PROCESS, 0))]


@pytest.mark.parametrize(("given", "taken"), [(0, -15), (3, 3)])
def test_threads_and_workers_hurry_unless_a_priority_was_chosen(spawn, tmp_path, given, taken):
    target = spawn("sleep", 600)
    with recording(tmp_path / "out.pb.gz", "-p", target.pid, prefix=raise_by(given)) as process:
        tasks = [
            task for pid in family(process.pid) for task in Path(f"/proc/{pid}/task").iterdir()
        ]
        assert len(tasks) > 2
        assert {os.getpriority(os.PRIO_PROCESS, int(task.name)) for task in tasks} == {taken}


def test_the_command_keeps_the_priority_that_it_would_have_had(tmp_path):
    record(tmp_path, "sh", "-c", "nice > niceness", cwd=tmp_path, prefix=raise_by(0))
    assert (tmp_path / "niceness").read_text() == "0\n"
