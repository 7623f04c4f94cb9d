"""Probes that time nothing are shown by their calls."""

import gzip
import json
import re
import shlex
import subprocess

import pytest
from report_tables import our_top, their_top

from support.profd import profd
from support.protobuf import encode

PROGRAM = """
__attribute__((noipa)) void tick(void) { __asm__ volatile("nop"); }
int main(void) { for (int i = 0; i < 1234; i++) tick(); }
"""


def probe_profile(path, types=("calls", "duration"), duration=0):
    """One that names no default sample type."""
    fields = [
        (1, encode((1, 1), (2, 3))),
        (1, encode((1, 2), (2, 4))),
        (2, encode((1, [1]), (2, [1234, duration]))),
        (4, encode((1, 1), (4, encode((1, 1))))),
        (5, encode((1, 1), (2, 5))),
        *((6, string) for string in ("", *types, "count", "nanoseconds", "tick")),
    ]
    path.write_bytes(gzip.compress(encode(*fields)))
    return path


@pytest.mark.parametrize("mode", ["entry", "return"])
def test_the_commands_that_record_suggests_show_the_calls(tmp_path, mode):
    subprocess.run(
        ["gcc", "-O1", "-xc", "-", "-o", tmp_path / "ticks"], input=PROGRAM.encode(), check=True
    )
    summary = profd(
        "record", "--probe", f"./ticks:tick:{mode}", "--", "./ticks", cwd=tmp_path
    ).stderr
    assert re.search(r"1234 +100.00% +1234 +100.00%", summary)
    suggested = shlex.split(re.search(r"^  profd (report .*)", summary, re.M)[1])
    assert profd(*suggested, cwd=tmp_path).stderr == ""
    page = (tmp_path / "flame.html").read_text()
    assert sum(json.loads(re.search(r'"cells":(\[.*?\])', page)[1])[2::4]) == 1234
    assert their_top(tmp_path / "profd.pb.gz")["main"][2] == "1234"


@pytest.mark.sanitized
def test_a_file_without_a_default_type_shows_its_calls_in_every_format(tmp_path):
    path = probe_profile(tmp_path / "entry")
    for format in "top", "tree", "folded", "svg", "html":
        result = profd("report", path, "-f", format)
        assert result.stderr == "" and "1234" in result.stdout
    profd("report", path, path, "-o", tmp_path / "merged.pb.gz")
    assert their_top(tmp_path / "merged.pb.gz")["tick"][0] == "2468"
    assert our_top(probe_profile(tmp_path / "timed", duration=5000))["tick"][0] == "5.00us"


def test_another_profile_whose_chosen_type_is_all_zero_says_so(tmp_path):
    path = probe_profile(tmp_path / "heap", types=("alloc_objects", "inuse_space"))
    assert "choose another --type" in profd("report", path).stderr
