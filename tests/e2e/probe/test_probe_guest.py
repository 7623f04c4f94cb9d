"""Probes and off-CPU on Debian's kernels: kprobes, and uprobes with and without multi-attach."""

import os
import re
import shlex
from pathlib import Path

import pytest

from support.guest import KERNELS, run_in_guest
from support.pprof import decode_profile

pytestmark = pytest.mark.slow


def read(path):
    return decode_profile(path.read_bytes())


@pytest.mark.parametrize("kernel", KERNELS)
def test_uprobes_and_off_cpu(compiled, tmp_path, kernel):
    calls, waits = compiled("known_calls.c", "-g"), compiled("known_waits.c")
    script = f"""
        "$PROFD" record -o calls.pb.gz --probe {calls}:head_loop -- {calls}
        "$PROFD" record -o waits.pb.gz --off-cpu -- {waits} kinds 50 >measured
        read -r _ < <({waits} asleep 3)
        "$PROFD" record -o asleep.pb.gz --off-cpu -d 3s -p "$(pidof known_waits)"
        ! "$PROFD" record --probe kernel:file_start_write -- true 2>missing
    """
    run_in_guest(script, tmp_path, kernel=kernel, shares=[calls.parent, waits.parent])
    profile = read(tmp_path / "calls.pb.gz")
    assert profile.total(where=lambda s: s.names[0] == "head_loop" and not s.truncated) == 273

    profile = read(tmp_path / "waits.pb.gz")
    for function, time in map(str.split, (tmp_path / "measured").read_text().splitlines()):
        found = profile.total("off_cpu", lambda s, function=function: function in s.names)
        assert found == pytest.approx(int(time), rel=0.05)
    assert profile.share(lambda s: s.names[0] == "__schedule", "off_cpu") > 0.95

    profile = read(tmp_path / "asleep.pb.gz")
    found = profile.total("off_cpu", lambda s: "in_endless_wait" in s.names)
    assert found == pytest.approx(3 * profile.duration, rel=0.05)
    assert re.search(r"install linux-image-\S+-dbg", (tmp_path / "missing").read_text())


def test_an_inlined_kernel_function_is_counted(compiled, tmp_path):
    if not (directory := os.environ.get("PROFD_KERNEL_DEBUG_DIR")):
        pytest.skip("PROFD_KERNEL_DEBUG_DIR does not name the guest's unpacked debug package")
    flags = f"--debug-dir {shlex.quote(directory)}"
    writer = "dd if=/dev/zero of=/tmp/file bs=1 count=700 status=none"
    phases = compiled("phases.c")
    both = f"--probe kernel:hrtimer_nanosleep --probe {phases}:take_nap"
    script = f"""
        "$PROFD" record -o both.pb.gz {flags} {both} --symbols names -- {phases} 10
        "$PROFD" record -o inlined.pb.gz {flags} --probe kernel:file_start_write -- {writer}
        "$PROFD" record -o whole.pb.gz {flags} --probe kernel:vfs_write --symbols names -- {writer}
    """
    shares = [Path(directory), phases.parent]
    run_in_guest(script, tmp_path, kernel="6.1", shares=shares, memory="3G", timeout=1500)
    profile = read(tmp_path / "both.pb.gz")
    for name, calls in [("hrtimer_nanosleep", 2), ("take_nap", 1)]:
        assert profile.total(where=lambda s, name=name: s.labels["probe"] == name) == calls
    for name, site in [("inlined", "inlined in vfs_write"), ("whole", "function vfs_write")]:
        profile = read(tmp_path / f"{name}.pb.gz")
        assert (
            profile.total()
            == profile.total(where=lambda s, site=site: site in s.labels["site"])
            == 700
        )
        assert all(s.values[1] > 0 and "ksys_write" in s.names for s in profile.samples)
        assert all("vfs_write" in s.names[:2] and not s.truncated for s in profile.samples)
