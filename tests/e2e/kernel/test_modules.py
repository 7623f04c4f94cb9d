"""Kernel modules that come and go during a recording, in a guest."""

import pytest

from support.guest import run_in_guest
from support.pprof import read_profile

pytestmark = pytest.mark.slow

SCRIPT = r"""
mkfifo messages
"$PROFD" record -a -F 199 --max-cpu 100% -o out.pb.gz 2>messages &
exec 3<messages
grep -qm1 recording <&3
modprobe brd rd_nr=1 rd_size=16384
cp /proc/modules before
timeout 8 sh -c 'while :; do dd if=/dev/zero of=/dev/ram0 bs=1M count=16 oflag=direct; done' \
    2>/dev/null || true
until rmmod brd; do sleep 0.1; done
# Enough small ones to fill the holes that lie before its place.
modprobe -a nls_cp{437,737,775,850,852,855,857,860,861,862,863,864,865,866,869,874}
cp /proc/modules after
kill $!
cat <&3
wait $!
"""


def places(listing):
    rows = map(str.split, listing.read_text().splitlines())
    return {row[0]: range(int(row[5], 16), int(row[5], 16) + int(row[1])) for row in rows}


def test_an_unloaded_module_has_its_own_names_and_not_its_successors(tmp_path):
    run_in_guest(SCRIPT, tmp_path)
    old = places(tmp_path / "before")["brd"]
    assert any(
        new.start < old.stop and old.start < new.stop for new in places(tmp_path / "after").values()
    )
    samples = read_profile(tmp_path / "out.pb.gz").samples
    frames = [frame for s in samples if s.labels["comm"] == "dd" for frame in s.frames]
    named = {(frame.mapping.file, frame.name) for frame in frames if frame.mapping}
    assert ("[brd]", "brd_submit_bio") in named
    assert not any(file.startswith("[nls_") for file, _ in named)
