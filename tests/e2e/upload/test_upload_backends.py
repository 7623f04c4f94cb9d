"""Uploads to real servers at their default limits, and asks for the profiles back."""

import contextlib
import functools
import platform
from collections import Counter

import pytest
import upload_profiles as made
from upload_backends import Collector, Parca, Pyroscope
from upload_profiles import MEMORY_FACTORS, sent_stacks, write_memory, write_profile

from support.daemon import Daemon, Host
from support.memory import stored_profiles
from support.pprof import read_profile
from support.profd import profd, wait_until

pytestmark = pytest.mark.slow
WAYS_TO_PYROSCOPE = [f"pyroscope-{s}/{p}" for s in ("v1", "v2") for p in ("pyroscope", "otlp")]
LIBC = f"/lib/{platform.machine()}-linux-gnu/libc.so.6"
CPU_TIME = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"


@pytest.fixture(scope="module")
def backends(tmp_path_factory):
    """Starts each server when it is first asked for."""
    with contextlib.ExitStack() as servers:

        @functools.cache
        def start(name):
            folder, storage = tmp_path_factory.mktemp(name), name.partition("-")[2]
            server = Pyroscope(folder, storage) if storage else Parca(folder)
            servers.enter_context(server.running)
            return server

        yield start


class Way:
    """A protocol to a backend, and a host name that no other test uses."""

    def __init__(self, backend, protocol, folder):
        self.backend, self.protocol, self.folder = backend, protocol, folder
        self.host = folder.name
        self.flags = "--upload", backend.url, "--protocol", protocol

    def upload(self, samples, status=0, **options):
        path = write_profile(self.folder / "p.pb.gz", samples, **options)
        return profd("upload", path, *self.flags, status=status)

    def upload_memory(self, kind, samples, **options):
        profd("upload", write_memory(self.folder / "p", kind, samples, **options), *self.flags)

    def memory_type(self, kind, type):
        period = kind if self.protocol == "otlp" else "space"
        return f"{kind}:{type}:{dict(made.HEAP)[type]}:{period}:bytes"

    @property
    def own(self):
        return {'"host.name"' if self.protocol == "otlp" else "host": self.host}

    def expect(self, stacks, type=CPU_TIME, **labels):
        labels |= self.own
        with contextlib.suppress(AssertionError):  # the comparison below tells more
            wait_until(lambda: self.backend.stacks(type, **labels) == stacks, timeout=15)
        assert self.backend.stacks(type, **labels) == stacks


@pytest.fixture(params=[*WAYS_TO_PYROSCOPE, "parca/parca"])
def way(request, backends, tmp_path):
    backend, protocol = request.param.split("/")
    return Way(backends(backend), protocol, tmp_path)


def nanoseconds(samples, service=None):
    counts = Counter()
    for (name, stack), count in sent_stacks(samples).items():
        if service in (None, name):
            counts[stack] += count * made.PERIOD
    return counts


def test_each_service_and_host_comes_back_under_its_name(way):
    samples = made.small_host(way.host)
    way.upload(samples + made.small_host("another-host"))
    for service in {labels["service_name"] for labels, _, _ in samples}:
        way.expect(nanoseconds(samples, service), service_name=service)
    names = set(way.backend.label_names())
    assert "service_name" in names
    assert not names & {"pid", "process.pid", "comm", "thread_name", "cgroup"}


@pytest.mark.parametrize("make", [made.many_stacks, made.long_names])
def test_a_profile_past_the_limits_keeps_its_totals(way, make):
    way.upload(make(way.host))
    way.expect(nanoseconds(make(way.host)))


@pytest.mark.parametrize("way", ["pyroscope-v1/pyroscope", "pyroscope-v1/otlp"], indirect=True)
def test_the_rate_limit_loses_nothing_and_counts_nothing_twice(way):
    """Only the v1 storage answers quickly enough for one sender to reach the limit."""
    samples = made.long_names(way.host, services=300, each=40)
    way.upload(samples)
    way.expect(nanoseconds(samples))


def test_an_unnamed_frame_keeps_its_offset_wherever_the_file_was_loaded(way):
    samples = made.small_host(way.host)
    way.upload(samples)
    way.upload(samples, start=0x7F1234567000)
    way.expect(nanoseconds(samples * 2))


def test_a_deep_stack_keeps_its_leaf_and_its_root(way):
    way.upload(made.deep_stack(way.host))
    middle = [*["recurse"] * 499, "[shortened]", *["recurse"] * 498]
    stack = ("leaf", *(["recurse"] * 1500 if way.protocol == "parca" else middle), "main")
    way.expect({stack: 9 * made.PERIOD})


@pytest.mark.parametrize(("types", "name"), made.OTHER_KINDS)
def test_other_kinds_come_back_apart_from_cpu_time(way, types, name):
    samples = made.small_host(way.host)
    way.upload(samples, types=types)
    time = nanoseconds(samples)
    counts = {stack: value // made.PERIOD for stack, value in time.items()}
    way.expect(counts, f"{name}:{types[0][0]}:count:{name}:count")
    way.expect(time, f"{name}:{types[1][0]}:nanoseconds:{name}:count")


def memory(samples, type):
    return {
        s: time // made.PERIOD * MEMORY_FACTORS[type] for s, time in nanoseconds(samples).items()
    }


def test_resident_memory_and_the_heap_come_back_apart(way):
    samples = made.small_host(way.host)
    way.upload_memory("memory", samples)
    way.upload_memory("heap", samples * 2)
    for type, _ in made.MEMORY:
        way.expect(memory(samples, type), way.memory_type("memory", type))
    for type, _ in made.HEAP:
        way.expect(memory(samples * 2, type), way.memory_type("heap", type))
    assert "attribution" in way.backend.label_names()


def test_equal_growth_in_each_interval_adds_up(way):
    samples = made.small_host(way.host)
    for age in (40, 30, 20):
        way.upload_memory("memory", samples, age=age)
    way.expect(memory(samples * 3, "alloc_space"), way.memory_type("memory", "alloc_space"))


def test_the_timeline_shows_the_whole_level_of_a_large_service(way):
    samples = made.many_stacks(way.host)
    for age in (20, 80, 50):
        way.upload_memory("memory", samples, age=age)
    level, type = len(samples) * 3000, way.memory_type("memory", "inuse_space")
    with contextlib.suppress(AssertionError):
        wait_until(lambda: len(way.backend.timeline(type, **way.own)) == 3, timeout=15)
    assert way.backend.timeline(type, **way.own) == [level] * 3


@pytest.mark.parametrize("way", WAYS_TO_PYROSCOPE, indirect=True)
def test_a_profile_that_is_too_old_is_refused_for_good(way):
    message = way.upload(made.small_host(way.host), age=2 * 3600, status=1).stderr
    assert "answered 400" in message
    assert "trying again" not in message
    assert "reject-older-than" in message


@pytest.mark.parametrize("way", WAYS_TO_PYROSCOPE, indirect=True)
def test_a_recording_of_two_hours_arrives(way):
    samples = made.small_host(way.host)
    way.upload(samples, age=2 * 3600, duration=2 * 3600 - 20)
    way.expect(nanoseconds(samples))


@pytest.mark.parametrize(
    "way", ["pyroscope-v2/parca", "parca/pyroscope", "parca/otlp"], indirect=True
)
def test_the_wrong_protocol_is_not_taken_for_success(way):
    assert "check the URL and the protocol" in way.upload(made.small_host(), status=1).stderr


def counts_in(profiles, column=1):
    counts = Counter()
    for sample in (sample for profile in profiles for sample in profile.samples):
        counts[made.shown_names(sample)] += sample.values[column]
    return +counts


@pytest.mark.parametrize(
    ("mode", "command", "type"),
    [
        (["-F", 999], made.BUSY_COMMAND, CPU_TIME),
        (["--off-cpu"], ["sh", "-c", "sleep 0.1; :"], "off_cpu:off_cpu:nanoseconds:off_cpu:count"),
        (["--probe", f"{LIBC}:malloc"], ["ls"], "probe:duration:nanoseconds:probe:count"),
        (["--event", "page-faults"], ["ls"], "event:events:count:page_faults:count"),
    ],
    ids=["cpu", "off-cpu", "probe", "event"],
)
def test_a_recording_comes_back_with_the_same_functions_and_totals(
    way, tmp_path, mode, command, type
):
    output, label = tmp_path / "real.pb.gz", f"host={way.host}"
    profd("record", *mode, "-o", output, "--label", label, *way.flags, "--", *command)
    recorded = counts_in([read_profile(output)])
    assert len(recorded) > 1
    way.expect(recorded, type)


@pytest.mark.parametrize("kind", ["memory", "heap"])
def test_a_recording_of_memory_comes_back(way, tmp_path, kind):
    output, label = tmp_path / "real.pb.gz", f"host={way.host}"
    command = (
        "/usr/bin/python3",
        "-Ic",
        "import os; x = [b'x' * n for n in range(9999)]; os._exit(0)",
    )
    profd("record", f"--{kind}", "-o", output, "--label", label, *way.flags, "--", *command)
    profile = read_profile(output)
    assert profile.total("inuse_space") > 30_000_000
    for column, (type, _) in enumerate(profile.sample_types):
        way.expect(counts_in([profile], column), way.memory_type(kind, type))


def test_different_events_come_back_apart(way, tmp_path):
    recorded = {}
    for event in ("page-faults", "minor-faults"):
        flags = "-o", tmp_path / "p.pb.gz", "--label", f"host={way.host}", *way.flags
        profd("record", "--event", event, *flags, "--", "true")
        recorded[event.replace("-", "_")] = counts_in([read_profile(tmp_path / "p.pb.gz")])
    for event, counts in recorded.items():
        assert counts
        name = event if way.protocol == "otlp" else "event"
        way.expect(counts, f"{name}:events:count:{event}:count")


def test_all_that_a_daemon_stores_comes_back(way, tmp_path):
    settings = {"upload": way.backend.url, "protocol": way.protocol, "label": f"host={way.host}"}
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1s", **settings)
        host.run(*made.BUSY_COMMAND)
        daemon.wait_for_intervals(2)
        daemon.stop()
        stored = counts_in(daemon.profiles())
    assert len(stored) > 10
    way.expect(stored)


def test_the_memory_that_a_daemon_stores_comes_back(way, tmp_path):
    settings = {"upload": way.backend.url, "protocol": way.protocol, "label": f"host={way.host}"}
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1s", memory="true", **settings)
        host.run(*made.BUSY_COMMAND)
        daemon.wait_for(lambda: len(stored_profiles(daemon, "memory")) > 1)
        daemon.stop()
        stored = stored_profiles(daemon, "memory")
    # A flame graph over several intervals is their sum, of levels too.
    for column, (type, _) in enumerate(made.MEMORY):
        assert counts_in(stored, column)
        way.expect(counts_in(stored, column), way.memory_type("memory", type))


def test_a_collector_takes_each_type_of_a_heap_profile(tmp_path):
    collector = Collector(tmp_path)
    samples = made.small_host() + made.long_names(services=10)
    with collector.running:
        Way(collector, "otlp", tmp_path).upload_memory("heap", samples)
        wait_until(lambda: len(collector.stacks("inuse_space")) == len(sent_stacks(samples)))
    for type, factor in MEMORY_FACTORS.items():
        assert collector.stacks(type) == {k: n * factor for k, n in sent_stacks(samples).items()}


def test_a_collector_takes_otlp(tmp_path):
    collector = Collector(tmp_path)
    samples = made.small_host() + made.many_stacks() + made.long_names()
    with collector.running:
        Way(collector, "otlp", tmp_path).upload(samples)
        wait_until(lambda: collector.stacks().total() >= sent_stacks(samples).total())
        assert collector.stacks() == sent_stacks(samples)


def test_a_collector_with_a_low_limit_gets_smaller_pieces(tmp_path):
    collector = Collector(tmp_path, max_request_body_size=100_000)
    samples = made.long_names(services=5)
    with collector.running:
        Way(collector, "otlp", tmp_path).upload(samples)
        wait_until(lambda: collector.stacks().total() >= sent_stacks(samples).total())
        assert collector.stacks() == sent_stacks(samples)
