"""What is typed does what was meant, or a message names the cause."""

import gzip

import pytest

from support.daemon import BEARER, Daemon, Host
from support.made_up import write_profile
from support.profd import profd

pytestmark = pytest.mark.sanitized


@pytest.fixture
def profile(tmp_path):
    return write_profile(tmp_path / "profile", [(["main"], 1)])


@pytest.mark.parametrize(
    "command, name, words",
    [
        (["report"], "x.json", "stands for firefox or speedscope, but the output is top"),
        (["report"], "x.firefox.json.gz", "does not write .firefox.json.gz"),
        (["report", "-f", "firefox"], "x.speedscope.json", "stands for speedscope, but"),
        (["report"], "x.PNG", "does not write .PNG"),
        (["report"], "x.html.gz", "does not write .html.gz"),
        (["report"], "x.pb.zst", "does not write .zst"),
        (["report", "-f", "folded"], "x.csv", "does not write .csv"),
        (["report", "-f", "svg"], "x.html", "stands for html, but the output is svg"),
        (["report", "-f", "top"], "x.pb.gz", "stands for pprof, but the output is top"),
        (["report", "-f", "pprof"], "x.txt", "stands for text, but the output is pprof"),
        (["symbolize"], "x.svg", "stands for svg, but the output is pprof"),
    ],
)
def test_a_suffix_that_the_content_would_belie_is_refused(profile, tmp_path, command, name, words):
    assert words in profd(*command, profile, "-o", tmp_path / name, status=2).stderr
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize(
    "format, names",
    [
        ("top", ["x", "x.txt", "x.web01", "x.", "x.json.d/out"]),
        ("html", ["X.HTML"]),
        ("folded", ["x.collapsed"]),
        ("speedscope", ["x.speedscope.json", "x.speedscope"]),
        ("pprof", ["x.pb.gz", "x.pprof.gz", "cpu.prof", "default.pgo", "x.gz"]),
    ],
)
def test_a_suffix_chooses_its_format(profile, tmp_path, format, names):
    expected = profd("report", profile, "-f", format, text=False).stdout
    for path in (tmp_path / name for name in names):
        path.parent.mkdir(exist_ok=True)
        profd("report", profile, "-o", path)
        assert path.read_bytes() == expected


@pytest.mark.parametrize(
    "arguments",
    [
        ["report", "--since", "6M"],
        ["report", "--until", "6 M ago"],
        ["report", "--since", "1h", "--base-since", "1.5M"],
        ["report", "--since", "6months"],
        ["report", "--since", "1y"],
        ["record", "-d", "1M", "--", "true"],
        ["run", "--config", "/dev/null", "--check", "--max-age", "6M2d"],
        ["run", "--config", "/dev/null", "--check", "--interval", "1M"],
    ],
)
def test_an_ambiguous_unit_is_named(arguments, tmp_path):
    message = profd(*arguments, status=2, cwd=tmp_path).stderr
    assert "is ambiguous" in message and "months" in message


def test_units_that_can_mean_only_one_thing_are_read():
    flags = "--max-age", "90MIN", "--interval", "0H2M", "--max-size", "2Gi", "--min-free", "512m"
    settings = profd("run", "--config", "/dev/null", "--check", *flags).stdout.splitlines()
    assert {"max-age = 90m", "interval = 2m", "max-size = 2G", "min-free = 512M"} <= set(settings)


def test_every_route_for_profiles_names_a_parameter_that_it_would_ignore(tmp_path):
    refused = {
        "/debug/pprof/profile?seconds=1&pid=7": "unknown parameter 'pid'",
        "/debug/pprof/profile?seconds=1&seconds=2": "'seconds' has two values",
        "/debug/pprof/profile?seconds": "'seconds' has no value",
        "/debug/pprof/profile?seconds=1%00x": "holds a NUL",
        "/debug/pprof/profile?seconds=1;pid=7": "whole number",
        "/api/pprof?service=a&service=b": "'service' has two values",
        "/api/pprof?Service=a": "unknown parameter 'Service'",
        "/api/pprof?base_since=1": "unknown parameter 'base_since'",
        "/api/pprof?since=1798081800": "milliseconds",
        "/api/timeline?service=a": "unknown parameter 'service'",
        "/api/timeline?since=1&last=1": "only one of",
        "/api/graph?last=1": "unknown parameter 'last'",
        "/?%1b[2J=1": "unknown parameter '\\x1b[2J'",
    }
    with Host() as host:
        daemon = Daemon(host, tmp_path)
        for route in daemon.get("/list").body.decode().splitlines()[1:]:
            if route in ("/metrics", "/healthz", "/healthz/sampling"):
                assert daemon.get(f"{route}?verbose&_=1798081800").status == 200
            else:
                refused[f"{route}?pid=7"] = "unknown parameter 'pid'"
        for address, words in refused.items():
            response = daemon.get(address, BEARER)
            assert response.status == 400 and words in response.body.decode(), address
        assert daemon.get("/api/pprof?pid=7").status == 401
        assert daemon.get("/?", BEARER).status == daemon.get("/?&", BEARER).status == 200
        # As Parca and Alloy ask the second target of a job that has `params`.
        assert gzip.decompress(daemon.get("/debug/pprof/profile?seconds=1&seconds=1&", BEARER).body)
        daemon.stop()
