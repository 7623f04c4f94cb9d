"""Memory profiles on the wire: growth belongs to a period, and a level to its end."""

import subprocess
from collections import Counter

import pytest
import upload_profiles as made
from upload_profiles import MEMORY_FACTORS, sent_stacks, write_memory, write_profile

from support.daemon import Daemon, Host
from support.memory import MIB, stored_profiles
from support.pprof import read_profile
from support.profd import profd
from support.receiver import ROUTES, Answer

pytestmark = pytest.mark.sanitized
each_protocol = pytest.mark.parametrize("protocol", ROUTES)
TYPES = {"memory": made.MEMORY, "heap": made.HEAP}


def upload(path, receiver, protocol):
    profd("upload", path, "--upload", receiver.url, "--protocol", protocol)


def service_of(series):
    return series.labels.get("service_name") or series.labels["service.name"]


def name_of(series):
    """What a backend files it under."""
    return series.labels.get("__name__") or series.profile.period_type[0]


def with_type(all_series, type):
    return [series for series in all_series if type in dict(series.profile.sample_types)]


def stacks(all_series, type):
    counts = Counter()
    for series in with_type(all_series, type):
        column = list(dict(series.profile.sample_types)).index(type)
        for sample in series.profile.samples:
            counts[service_of(series), made.shown_names(sample)] += sample.values[column]
    return +counts


def expected(samples, type):
    return {key: count * MEMORY_FACTORS[type] for key, count in sent_stacks(samples).items()}


@each_protocol
@pytest.mark.parametrize("kind", TYPES)
def test_each_type_arrives_once_with_its_own_time(receiver, tmp_path, protocol, kind):
    path = write_memory(tmp_path / "p", kind, made.small_host())
    upload(path, receiver, protocol)
    start, duration = read_profile(path).time, 10**10
    for type, _ in TYPES[kind]:
        assert stacks(receiver.series, type) == expected(made.small_host(), type)
        times = {(s.profile.time, s.profile.duration) for s in with_type(receiver.series, type)}
        if protocol == "pyroscope":
            assert times == {(start + duration, duration)}
        else:
            assert times == {(start + duration, 0) if "inuse" in type else (start, duration)}
    for series in receiver.series:
        assert name_of(series) == kind
        assert series.profile.period_type == (kind if protocol == "otlp" else "space", "bytes")
        assert series.labels.get("__delta__") == ("false" if protocol == "pyroscope" else None)
        caveat = "first touch of each page" if kind == "memory" else None
        assert series.labels.get("attribution") == caveat


@each_protocol
def test_stacks_that_only_grow_or_only_hold_are_kept(receiver, tmp_path, protocol):
    samples = [
        (made.process("churns", 1), ["churn"], (5, 0)),
        (made.process("holds", 2), ["hold"], (0, 7)),
    ]
    path = write_profile(tmp_path / "p", samples, made.MEMORY, comments=[made.FIRST_TOUCH])
    upload(path, receiver, protocol)
    assert stacks(receiver.series, "alloc_space") == {("churns", ("churn",)): 5}
    assert stacks(receiver.series, "inuse_space") == {("holds", ("hold",)): 7}
    assert [len(series.profile.samples) for series in receiver.series] == [1, 1]


@each_protocol
def test_last_words_that_are_sent_by_hand_stay_out_of_the_level(receiver, tmp_path, protocol):
    comment = f"the OOM killer ended this process; its {made.FIRST_TOUCH}"
    samples = [(made.process("victim", 1), ["keep"], (7,))]
    path = write_profile(tmp_path / "p", samples, made.MEMORY[1:], comments=[comment])
    upload(path, receiver, protocol)
    assert [(name_of(series), series.profile.total()) for series in receiver.series] == [("oom", 7)]


@each_protocol
def test_a_level_in_many_requests_keeps_its_name_and_its_time(receiver, tmp_path, protocol):
    samples = made.long_names(services=20)
    path = write_memory(tmp_path / "p", "memory", samples)
    upload(path, receiver, protocol)
    assert len(receiver.requests) > 2
    assert stacks(receiver.series, "inuse_space") == expected(samples, "inuse_space")
    levels = with_type(receiver.series, "inuse_space")
    assert {name_of(series) for series in receiver.series} == {"memory"}
    assert {series.profile.time for series in levels} == {read_profile(path).time + 10**10}
    # Parca adds up what has one time. Pyroscope would drop all but one part.
    assert protocol == "parca" or len(levels) == 20


@pytest.mark.parametrize("protocol", ["pyroscope", "otlp"])
@pytest.mark.parametrize("cause", ["stacks", "bytes", "server"])
def test_a_level_too_large_for_one_request_is_folded_and_not_cut(
    receiver, tmp_path, protocol, cause
):
    samples = made.long_names(services=1, each=1000 if cause == "bytes" else 100)
    samples = made.many_stacks() if cause == "stacks" else samples
    labels = samples[0][0]
    samples.append((labels, ["leak", "main"], 10**6))
    receiver.script = [Answer(413)] * 2 if cause == "server" else []
    upload(write_memory(tmp_path / "p", "heap", samples + made.small_host()), receiver, protocol)
    for type, factor in MEMORY_FACTORS.items():
        own = [s for s in with_type(receiver.series, type) if service_of(s) != "nginx"]
        (series,) = (s for s in own if service_of(s) == labels["service_name"])
        assert 10 < len(series.profile.samples) <= min(16000, len(samples) - 2)
        assert series.size <= MIB
        arrived = stacks([series], type)
        assert arrived.total() == sent_stacks(samples).total() * factor
        assert arrived[labels["service_name"], ("leak", "main")] == 10**6 * factor
        assert stacks(receiver.series, type)["nginx", ("parse", "serve", "main")] == 7 * factor


@each_protocol
def test_the_rest_of_a_level_after_a_failure_is_what_failed(receiver, tmp_path, protocol):
    samples = made.long_names(services=20)
    receiver.script = [None, Answer(503)]
    upload(write_memory(tmp_path / "p", "memory", samples), receiver, protocol)
    failed, again = (
        [(s.labels, s.profile.time, s.profile.duration, s.profile.total()) for s in request.series]
        for request in receiver.requests[1:3]
    )
    assert failed == again
    for type, _ in made.MEMORY:
        assert stacks(receiver.series, type) == expected(samples, type)


@each_protocol
def test_a_merged_file_has_each_hosts_last_level(receiver, tmp_path, protocol):
    files = [
        write_memory(tmp_path / f"{host}{age}", "memory", made.small_host(host), age=age)
        for host in "ab"
        for age in (300, 20)
    ]
    profd("report", *files, "-o", tmp_path / "merged.pb.gz")
    upload(tmp_path / "merged.pb.gz", receiver, protocol)
    levels = with_type(receiver.series, "inuse_space")
    assert len(levels) == len({str(series.labels) for series in levels}) == 4
    assert stacks(levels, "inuse_space") == expected(made.small_host() * 2, "inuse_space")
    assert {series.profile.time for series in levels} == {read_profile(files[-1]).time + 10**10}


def test_a_long_recording_that_is_moved_keeps_the_time_of_its_level(receiver, tmp_path):
    path = write_memory(tmp_path / "p", "memory", made.small_host(), age=7200, duration=7190)
    receiver.script = [Answer(400, b"profile is outside of ingestion window")]
    upload(path, receiver, "otlp")
    assert {s.profile.time for s in receiver.series} == {read_profile(path).time + 7190 * 10**9}


def test_the_pieces_of_a_plain_file_are_still_resident_memory(receiver, tmp_path):
    path = write_memory(tmp_path / "p", "memory", made.long_names(services=2))
    receiver.script = [Answer(413)]
    upload(path, receiver, "http")
    pieces = [series.profile for series in receiver.series]
    assert len(pieces) > 1
    assert all(made.FIRST_TOUCH in piece.comments for piece in pieces)
    assert {piece.time for piece in pieces} == {read_profile(path).time}
    assert sum(p.total("inuse_space") for p in pieces) == read_profile(path).total("inuse_space")


def test_holding_memory_buys_a_container_no_series(receiver, tmp_path):
    samples = [(made.process("job", 1, container_id=str(n)), ["main"], 1000) for n in range(510)]
    upload(write_memory(tmp_path / "p", "memory", samples), receiver, "pyroscope")
    assert {s.labels["container_id"] for s in receiver.series} == {*map(str, range(500)), "other"}


def test_a_daemon_sends_the_levels_that_it_stores_also_after_an_outage(
    receiver, compiled, tmp_path
):
    receiver.script = [None, Answer(503)]
    steps = compiled("memory_steps.c")
    with Host() as host:
        daemon = Daemon(host, tmp_path, memory="true", upload=receiver.url, protocol="parca")
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        host.spawn(steps, "keep=50", "wait", **pipes).stdout.readline()
        count = len(stored_profiles(daemon, "memory"))
        daemon.wait_for(lambda: len(stored_profiles(daemon, "memory")) > count + 2)
        daemon.wait_for(lambda: len(receiver.requests) > 2)
        daemon.stop()
        stored = stored_profiles(daemon, "memory")
    sent = Counter()
    for series in with_type(receiver.series, "inuse_space"):
        sent[series.profile.time] += series.profile.total()
    assert +sent == +Counter({p.time + p.duration: p.total("inuse_space") for p in stored})
    assert sent[max(sent)] > 50 * MIB
    grown = stacks(receiver.series, "alloc_space").total()
    assert grown == sum(profile.total("alloc_space") for profile in stored) > 0


def test_a_daemon_that_was_not_asked_for_memory_sends_none(receiver, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, memory="true")
        daemon.wait_for(lambda: stored_profiles(daemon, "memory"))
        daemon.stop()
        daemon = Daemon(host, tmp_path, upload=receiver.url)
        host.run(*made.BUSY_COMMAND)
        daemon.wait_for(lambda: receiver.requests)
        daemon.stop()
    assert {name_of(series) for series in receiver.series} == {"process_cpu"}
