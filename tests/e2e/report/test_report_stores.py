"""Several hosts' stores, read as one."""

import shutil
import subprocess

import pytest
from report_tables import folded

from support.made_up import store_profile
from support.pprof import decode_profile
from support.profd import PROFD, profd

pytestmark = pytest.mark.sanitized

NIGHT = 1_798_081_200
HOUR = "--since", f"@{NIGHT}", "--until", f"@{NIGHT + 3600}"


@pytest.fixture
def stores(tmp_path):
    """Two hours of the hosts a and b, which keep 1 and 2 CPUs busy and have their own beat."""
    for host, cpus, offset in ("a", 1, 0), ("b", 2, 9):
        for start in range(NIGHT - 3600, NIGHT + 3600, 600):
            stack = ["main", "before" if start < NIGHT else "after"]
            samples = [(stack, 60_000 * cpus, {"host": host})]
            store_profile(tmp_path / host, start + offset, samples, seconds=600)
    return "--dir", tmp_path / "a", "--dir", tmp_path / "b"


def test_samples_add_up_and_time_counts_once(stores):
    assert folded(*stores, *HOUR) == {"main;after": 1_080_000}
    by_host = {"host=a;main;after": 360_000, "host=b;main;after": 720_000}
    assert folded(*stores, *HOUR, "--by", "host") == by_host
    assert folded(*stores, *HOUR, "--where", "host=a") == {"main;after": 360_000}
    for format in "top", "tree":
        result = profd("report", *stores, *HOUR, "-f", format)
        assert "(2.99 CPUs)" in result.stdout and result.stderr == ""
    assert f'"duration":{3609 * 10**9}' in profd("report", *stores, *HOUR, "-f", "html").stdout
    assert "host=b" in profd("report", *stores, "-f", "svg", "--by", "host").stdout
    merged = decode_profile(profd("report", *stores, *HOUR, "-f", "pprof", text=False).stdout)
    assert (merged.total(), merged.time // 10**9, merged.duration // 10**9) == (
        1_080_000,
        NIGHT,
        3609,
    )


def test_each_store_is_split_between_the_sides_at_its_own_boundary(stores, tmp_path):
    store_profile(tmp_path / "c", NIGHT - 300, [(["astride"], 1)], seconds=600)
    base = "--base-since", f"@{NIGHT - 3600}"
    expected = {"main;before": (1_080_000, 0), "main;after": (0, 1_080_000), "astride": (0, 1)}
    assert folded(*stores, "--dir", tmp_path / "c", *HOUR, *base) == expected


def test_a_store_counts_once_however_it_is_named(stores, tmp_path):
    (tmp_path / "link").symlink_to("a")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/v1").symlink_to("../b/v1")
    others = [tmp_path / name for name in ("a", "b/../a/", "link", "inner")]
    assert folded(*stores, *(f"--dir={other}" for other in others)) == folded(*stores)
    assert folded("--dir", *tmp_path.iterdir()) == folded(*stores)
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    assert "both hold the host a" in profd("report", *stores, tmp_path / "copy").stderr


def test_a_store_with_nothing_in_the_range_is_named_and_a_wrong_folder_refused(stores, tmp_path):
    store_profile(tmp_path / "gone", NIGHT - 3591, [(["grazes"], 1)], seconds=3600)
    store_profile(tmp_path / "old", NIGHT - 9000, [(["old"], 1)])
    idle = "--dir", tmp_path / "gone", "--dir", tmp_path / "old"
    result = profd("report", *idle, *stores, *HOUR)
    assert "gone and 1 more have no readable cpu profile" in result.stderr
    assert "after" in result.stdout and "grazes" not in result.stdout
    assert folded(*idle, *HOUR) == {"grazes": 1}
    assert "1 more have no" in profd("report", *stores, "--until", "2020-01-01", status=1).stderr
    assert "typo holds no" in profd("report", *stores, "--dir", tmp_path / "typo", status=1).stderr
    assert "'typo'" in profd("report", *stores, "typo", status=2).stderr


def test_read_only_copies_of_an_ordinary_user_open(stores, tmp_path):
    # A copy of a live store can hold a profile both before and after its upload.
    shutil.copytree(tmp_path / "a/v1", tmp_path / "waiting")
    (tmp_path / "waiting").rename(tmp_path / "a/v1/waiting")
    subprocess.run(["chown", "-R", "4242:4242", tmp_path], check=True)
    subprocess.run(["chmod", "-R", "u-w,go=", tmp_path], check=True)
    with open(PROFD, "rb") as program:
        command = [f"/proc/self/fd/{program.fileno()}", "report", "--dir", "a", "b", *HOUR]
        user = {"user": 4242, "group": 4242, "extra_groups": [], "pass_fds": [program.fileno()]}
        output = subprocess.check_output(command, cwd=tmp_path, text=True, **user)
    assert "(2.99 CPUs)" in output
