"""A runtime that profd cannot read is named once, and its samples are counted."""

import re

import pytest

from support.daemon import Daemon, Host
from support.profd import profd

SPIN = "echo 'for {set i 0} {$i < 500000} {incr i} {}' | tclsh"
NOTICE = "is Tcl, so its stacks have only native frames"


def test_record_names_it_once_and_counts_its_samples(tmp_path):
    command = ["sh", "-c", f"{SPIN}; {SPIN}"]
    messages = profd("record", "-F", 999, "-o", tmp_path / "out.pb.gz", "--", *command).stderr
    assert messages.count(NOTICE) == 1
    assert messages.index("whole stacks") < messages.index(NOTICE) < messages.index("SELF")
    assert int(re.search(r"(\d+) lack frames", messages)[1]) >= 20


@pytest.mark.slow
def test_the_daemon_logs_it_once(tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=999)
        host.run("sh", "-c", f"{SPIN}; {SPIN}")
        daemon.stop()
    assert daemon.log.count(NOTICE) == 1
