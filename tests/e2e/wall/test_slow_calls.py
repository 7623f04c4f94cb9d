"""`record --probe F:f --slower-than`, on servers in which one request in a hundred is slow."""

from pathlib import Path

import pytest

from support.names import go_build
from support.probes import record
from support.profd import profd
from support.wall import time_by, time_in


def record_slow_calls(binary, functions, threshold, *arguments, directory):
    probes = [word for function in functions for word in ("--probe", f"{binary}:{function}")]
    flags = [*probes, "--slower-than", threshold, "--wakers", "--symbols", "names"]
    profile, result = record(*flags, "--", binary, *arguments, directory=directory)
    return profile, sorted(map(int, result.stdout.split())), result.stderr


@pytest.mark.sanitized
def test_only_the_slow_calls_are_kept_and_their_cause_is_named(compiled, tmp_path):
    binary = compiled("slow_requests.c")
    functions = ["handle", "await_cache"]
    profile, durations, log = record_slow_calls(binary, functions, "140ms", 100, directory=tmp_path)
    assert "200 calls of handle" in log and "2 of the calls took longer than 140ms" in log
    assert profile.sample_types == [("samples", "count"), ("wall", "nanoseconds")]
    assert sorted(time_by(profile, "call").values()) == pytest.approx(durations, rel=0.1)
    assert set(time_by(profile, "probe")) == {"handle"}
    cause = time_in(profile, "await_cache", "sleeping", woken_by="rebuild_cache")
    assert cause > 0.7 * sum(durations)
    assert time_in(profile, "query") == time_in(profile, "await_request") == 0


@pytest.mark.slow
def test_a_go_call_is_followed_while_it_is_parked_and_in_the_kernel(go, tmp_path):
    source = Path(__file__).parents[1] / "programs/slow_requests.go"
    binary = go_build([source], tmp_path / "server", go=go)
    profile, durations, log = record_slow_calls(
        binary, ["main.handle"], "190ms", directory=tmp_path
    )
    assert "300 calls of main.handle" in log and len(durations) == 3
    assert sorted(time_by(profile, "call").values()) == pytest.approx(durations, rel=0.1)
    in_kernel = time_in(profile, "main.awaitDisk", "sleeping")
    assert in_kernel == pytest.approx(3 * 0.2e9, rel=0.1)
    parked = time_in(profile, "main.awaitCache", "sleeping")
    assert parked == pytest.approx(sum(durations) - in_kernel, rel=0.25)
    assert time_in(profile, "main.bystander") == 0


def test_without_a_slow_call_the_profile_is_empty_and_says_why(compiled, tmp_path):
    binary = compiled("slow_requests.c")
    profile, _, log = record_slow_calls(binary, ["handle"], "1m", 10, directory=tmp_path)
    assert not profile.samples and "no call took longer than 1m" in log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--slower-than needs --probe"),
        (["--probe", "/bin/true:main:entry"], "leave out :entry"),
        (["--probe", "/bin/true:main", "--off-cpu"], "give only one of"),
    ],
)
def test_flags_that_do_not_go_with_it_are_refused(flags, message):
    assert message in profd("record", "--slower-than", "1s", *flags, "--", "true", status=2).stderr
