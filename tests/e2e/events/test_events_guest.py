"""`record --event` on Debian's kernels for x86-64 and arm64."""

import pytest

from support.each_guest import GUESTS, compile_for, run_on
from support.pprof import read_profile

pytestmark = pytest.mark.slow

SCRIPT = """
record() {
    "$PROFD" record -e "$2" --max-cpu 100% --symbols names -o "$1.pb.gz" -- ./known "$1=$3"
}
record touch faults 100
record ask syscalls:sys_enter_getppid 50
record spin cpu-clock 1000
"""


@pytest.mark.parametrize(("arch", "kernel"), GUESTS)
def test_a_software_event_a_tracepoint_and_a_clock_are_counted(arch, kernel, tmp_path):
    compile_for(arch, "known_events.c", tmp_path / "known")
    run_on(arch, kernel, SCRIPT, tmp_path)

    def events_in(step):
        profile = read_profile(tmp_path / f"{step}.pb.gz")
        return profile.total("events", lambda sample: step in sample.names)

    assert events_in("touch") == 100
    assert events_in("ask") == 50
    assert events_in("spin") == pytest.approx(1e9, rel=0.25)
