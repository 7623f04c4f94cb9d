"""Formats, filters, ranges of the store, and bad input."""

import gzip
import os
import re
import subprocess
import time
from xml.etree import ElementTree

import pytest
from report_tables import HOSTILE_NAMES, folded, printable

from support.made_up import store_profile, write_profile
from support.pprof import decode_profile
from support.profd import PROFD, profd
from support.protobuf import encode

pytestmark = pytest.mark.sanitized

SAMPLES = [
    (["main", "serve", "parse"], 6, {"service_name": "web", "pid": 10}),
    (["main", "serve"], 1, {"service_name": "web", "pid": 11}),
    (["main", "query", "k:read"], 3, {"service_name": "db", "pid": 12}),
]
NIGHT = 1_798_081_200  # 2026-12-24 03:00 UTC
BERLIN = {**os.environ, "TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def profile(tmp_path):
    return write_profile(tmp_path / "profile.pb.gz", SAMPLES)


@pytest.fixture
def store(tmp_path):
    """From 02:00 to 04:00 UTC, a profile every ten minutes, whose function tells the time."""
    for start in range(NIGHT - 3600, NIGHT + 3600, 600):
        name = time.strftime("at%H%M", time.gmtime(start))
        store_profile(tmp_path, start, [([name], 1), (["always"], 2)], seconds=600)
    return tmp_path


def test_the_top_table(profile):
    assert profd("report", profile, "-n", "2", env=BERLIN).stdout == (
        "cpu: 100ms in 10.0s (0.01 CPUs), 2023-11-14 23:13:20 to 23:13:30 CET\n\n"
        "     SELF    SELF%      TOTAL   TOTAL%  FUNCTION\n"
        "   60.0ms   60.00%     60.0ms   60.00%  parse\n"
        "   30.0ms   30.00%     30.0ms   30.00%  read\n"
        "                                        (3 more; -n 0 shows all)\n"
    )


def test_the_tree_puts_the_heaviest_first(profile):
    rows = profd("report", profile, "-f", "tree").stdout.splitlines()[3:]
    assert [row[40:] for row in rows] == ["main", " serve", "  parse", " query", "  read"]
    assert rows[1].split()[:4] == ["70.0ms", "70.00%", "10.0ms", "10.00%"]


def test_the_svg_has_boxes_in_proportion(profile):
    picture = ElementTree.fromstring(profd("report", profile, "-f", "svg").stdout)
    boxes = {g[0].text.split()[0]: g[1].attrib for g in picture.iter(f"{SVG}g")}
    assert float(boxes["parse"]["width"]) / float(boxes["all"]["width"]) == pytest.approx(0.6, 0.01)
    assert boxes["parse"]["x"] == boxes["serve"]["x"] != boxes["query"]["x"]


def test_filters(profile):
    assert folded(profile, "--where", "service_name=db") == {"main;query;read": 3}
    assert sum(folded(profile, "--where", "pid=10", "--where", "pid=12").values()) == 9
    assert folded(profile, "--where", "pid=10", "--where", "service_name=db") == {}
    assert folded(profile, "--focus", "^s.rve$") == {"main;serve": 1, "main;serve;parse": 6}
    assert "service_name, pid" in profd("report", profile, "--where", "service=db").stderr
    chosen = profd("report", profile, "-f", "pprof", "--focus", "query", "--by", "pid", text=False)
    assert [sample.labels for sample in decode_profile(chosen.stdout).samples] == [{"pid": 12}]


def test_grouping(profile):
    assert folded(profile, "--by", "service_name", "--by", "pid", "--focus", "parse") == {
        "service_name=web;pid=10;main;serve;parse": 6
    }
    sections = profd("report", profile, "--by", "service_name").stdout.split("\n\n")[1:]
    assert sections[0].startswith("service_name=web: 70.0ms (70.00%)\n")
    assert "read" in sections[1] and "parse" not in sections[1]


def test_plain_files_pipes_and_scattered_ids(tmp_path):
    fields = [
        (2, encode((1, 1 << 60), (1, 5), (2, 4))),  # not packed
        (4, encode((1, 1 << 60), (4, encode((1, 99))))),
        (4, encode((1, 5), (3, 0xBEEF))),
        (5, encode((1, 99), (3, 2))),  # only a system name
        (1, encode((1, 1))),
        (77, "a field of the future"),
        *((6, string) for string in ("", "samples", b"bad\xff")),
    ]
    result = profd("report", "-f", "folded", "-", input=encode(*fields), text=False)
    assert result.stdout.decode() == "0xbeef;bad\ufffd 4\n"


@pytest.mark.parametrize("format", ["top", "tree", "folded", "svg"])
def test_hostile_names_stay_text(tmp_path, format):
    samples = [([name], 1, {"thread_name": name}) for name in HOSTILE_NAMES]
    path = write_profile(tmp_path / "\x1b<a>", samples, file=HOSTILE_NAMES[0] + HOSTILE_NAMES[5])
    text = profd("report", path, "-f", format, "--by", "thread_name", text=False).stdout.decode()
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)
    expected = [printable(name) for name in HOSTILE_NAMES]
    if format == "svg":
        picture = ElementTree.fromstring(text)
        tags = {element.tag.removeprefix(SVG) for element in picture.iter()}
        assert tags == {"svg", "g", "title", "rect", "text"}
        text = "".join(picture.itertext())
        expected = [name.replace("\uffff", "\ufffd") for name in expected]
    if format == "folded":
        assert [line.count(";") for line in text.splitlines()] == [1] * len(samples)
        expected = [name.replace(";", "\\x3b") for name in expected]
    for name in expected:
        assert text.count(name) >= 2 and f"thread_name={name}" in text


def test_a_range_of_the_store_in_local_time(store):
    range = "--since", "2026-12-24 04:10", "--until", "04:30"
    assert folded("--dir", store, *range, env=BERLIN) == {"always": 4, "at0310": 1, "at0320": 1}
    assert folded("--dir", store)["always"] == 24


def test_a_range_against_the_time_before(store):
    range = "--since", "2026-12-24T03:00:00Z", "--until", "03:10Z", "--base-since", "02:50Z"
    assert folded("--dir", store, *range) == {"always": (2, 2), "at0250": (1, 0), "at0300": (0, 1)}


@pytest.mark.parametrize("step", [60, 600, 3600])
def test_the_seconds_that_a_merged_file_sticks_out_do_not_bring_it_in(tmp_path, step):
    for index, name in enumerate(["earlier", "before", "shown", "later"], -2):
        store_profile(tmp_path, NIGHT + index * step + 9, [([name], 1)], seconds=step)
    range = "--dir", tmp_path, "--since", f"@{NIGHT}", "--until", f"@{NIGHT + step}"
    base = "--base-since", f"@{NIGHT - step}"
    for end in (), ("--base-until", f"@{NIGHT}"):
        assert folded(*range, *base, *end) == {"before": (1, 0), "shown": (0, 1)}
    assert folded("--dir", tmp_path, "--since", f"@{NIGHT + 2 * step}") == {"later": 1}


def test_a_range_that_grows_or_is_empty_says_so(store):
    grown = profd("report", "--dir", store, "--since", f"@{NIGHT + 300}", env=BERLIN)
    assert "grew to 2026-12-24 04:00:00 to 05:00:00 CET" in grown.stderr
    empty = profd("report", "--dir", store, "--until", "2020-01-01", status=1, env=BERLIN)
    assert "covers 2026-12-24 03:00:00 to 05:00:00 CET" in empty.stderr


def test_a_damaged_file_is_named_and_in_a_range_skipped(store, tmp_path):
    damaged = sorted(store.glob("v1/*"))[3]
    damaged.write_bytes(damaged.read_bytes()[:-20])
    result = profd("report", "--dir", store, "-f", "folded", "--type", "samples")
    assert damaged.name in result.stderr and "always 22\n" in result.stdout
    output = tmp_path / "kept.html"
    output.write_text("precious")
    assert damaged.name in profd("report", damaged, "-o", output, status=1).stderr
    assert output.read_text() == "precious"


def test_an_unreadable_file_in_a_range_is_skipped(store):
    closed = sorted(store.glob("v1/*"))[3]
    closed.chmod(0)
    plain_root = "setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"
    command = *plain_root, PROFD, "report", "--dir", store, "-f", "folded", "--type", "samples"
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert f"{closed.name}: Permission denied" in result.stderr and "always 22\n" in result.stdout


def test_oversized_files_are_refused(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(bytes(1 << 24)) * 1024)
    with open(tmp_path / "huge", "wb") as huge:
        huge.truncate(1 << 40)
    for name in "bomb", "huge":
        assert "larger than 256M" in profd("report", tmp_path / name, status=1).stderr


@pytest.mark.parametrize("format", ["top", "tree", "folded", "svg", "html", "pprof"])
def test_empty_deep_and_extreme_profiles(tmp_path, format):
    extreme = [(["f"] * 20_000, 1), ([], 2), (["a"], 9 * 10**11), (["b"], -9 * 10**11)]
    for samples in [], extreme:
        path = write_profile(tmp_path / "profile", samples)
        profd("report", path, path, "-f", format)
        profd("report", path, "--base", path, "--by", "none", "-f", format)


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        ([], 2, "name a profile"),
        (["FILE", "--since", "1h"], 2, "not both"),
        (["--since", "0310"], 2, "is not a time"),
        (["--since", "1h", "--until", "2h"], 2, "is empty"),
        (["--since", "2h", "--base-since", "1h"], 2, "must lie before"),
        (["FILE", "--where", "pid"], 2, "KEY=VALUE"),
        (["FILE", "--focus", "("], 2, "regular expression"),
        (["FILE", "--type", "heap"], 1, "only samples, cpu"),
        (["FILE", "--type", "heap", "-f", "pprof"], 1, "only samples, cpu"),
        (["FILE", "-o", "/dev/full"], 1, "No space"),
        (["/"], 1, "use --dir"),
        ([__file__], 1, "not a valid pprof profile"),
    ],
)
def test_mistakes_get_one_line(profile, arguments, status, words):
    result = profd(
        "report", *(profile if word == "FILE" else word for word in arguments), status=status
    )
    assert words in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_the_file_behind_standard_output_is_not_replaced(profile, tmp_path, name):
    script = '(echo before; "$0" report "$1" -f folded -o "$2"; echo after) >log'
    subprocess.run(["sh", "-c", script, PROFD, profile, name], cwd=tmp_path, check=True)
    lines = (tmp_path / "log").read_text().splitlines()
    assert (lines[0], len(lines), lines[-1]) == ("before", 2 + len(SAMPLES), "after")


@pytest.mark.parametrize("command", [["report"], ["upload", "--refused"]])
def test_an_empty_dir_is_a_mistake(command):
    assert "--dir: the value is empty" in profd(*command, "--dir", "", status=2).stderr
