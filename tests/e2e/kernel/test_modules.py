"""Kernel modules that come and go during a recording, in a guest."""

import pytest

from support.guest import run_in_guest
from support.pprof import read_profile

pytestmark = pytest.mark.slow

SCRIPT = r"""
mkfifo messages
"$PROFD" record -a -F 199 -o out.pb.gz 2>messages &
exec 3<messages
grep -qm1 recording <&3
modprobe brd rd_nr=1 rd_size=16384
grep -w brd /proc/modules >places
timeout 8 sh -c 'while :; do dd if=/dev/zero of=/dev/ram0 bs=1M count=16 oflag=direct; done' \
    2>/dev/null || true
until rmmod brd; do sleep 0.1; done
modprobe dummy numdummies=0
grep -w dummy /proc/modules >>places
kill $!
cat <&3
wait $!
"""


def test_an_unloaded_module_has_its_own_names_and_not_its_successors(tmp_path):
    run_in_guest(SCRIPT, tmp_path)
    places = {line.split()[5] for line in (tmp_path / "places").read_text().splitlines()}
    assert len(places) == 1, "the second module is not where the first was"
    samples = read_profile(tmp_path / "out.pb.gz").samples
    frames = [frame for s in samples if s.labels["comm"] == "dd" for frame in s.frames]
    files = {frame.mapping.file for frame in frames if frame.mapping}
    assert "[dummy]" not in files
    assert "brd_submit_bio" in {f.name for f in frames if f.mapping and f.mapping.file == "[brd]"}
