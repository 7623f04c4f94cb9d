"""The log says where many stacks are cut."""

import platform
import shutil

import pytest


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the program is for x86")
def test_a_frequent_cut_is_logged_once(start, host, compiled, tmp_path):
    cuts = compiled("record/cuts.c", "-fno-omit-frame-pointer", "-fuse-ld=lld")
    program = shutil.copy(cuts, tmp_path / "billing")
    daemon = start(interval="100ms", frequency=997)
    for _ in range(2):
        host.run(program, "bad_tables")
        daemon.wait_for_log("truncated in billing: its unwind tables cannot be followed")
    daemon.stop()
    assert daemon.log.count("truncated in billing") == 1
