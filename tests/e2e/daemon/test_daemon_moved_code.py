"""A server moves its code to huge pages, and then forks its workers."""

import platform

import pytest

from support.recording import from_frame


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for x86")
def test_a_worker_has_the_names_of_the_code_that_its_parent_moved(start, host, compiled):
    mover = compiled("record/mover.c", "-shared", "-fPIC")
    program = compiled("record/moved.c", "-fno-toplevel-reorder", mover)
    daemon = start(interval="1h", frequency=199)
    host.run(program, "protected", "segment", "forks")
    daemon.stop()
    samples = [s for s in daemon.samples("leaf") if s.labels["thread_name"] == "after"]
    assert sum(sample.values[0] for sample in samples) >= 60
    for sample in samples:
        assert from_frame(sample, "leaf")[:3] == ["leaf", "outer", "main"]
        assert not sample.truncated
