"""Uploads to real servers at their default limits, and asks for the profiles back."""

import contextlib
import functools
import platform
from collections import Counter

import pytest
import upload_profiles as made
from upload_backends import Collector, Parca, Pyroscope
from upload_profiles import sent_stacks, write_profile

from support.daemon import Daemon, Host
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

    def expect(self, stacks, type=CPU_TIME, **labels):
        labels['"host.name"' if self.protocol == "otlp" else "host"] = self.host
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


def counts_in(profiles):
    counts = Counter()
    for sample in (sample for profile in profiles for sample in profile.samples):
        counts[made.shown_names(sample)] += sample.values[1]
    return counts


@pytest.mark.parametrize(
    ("mode", "command", "type"),
    [
        (["-F", 999], made.BUSY_COMMAND, CPU_TIME),
        (["--off-cpu"], ["sh", "-c", "sleep 0.1; :"], "off_cpu:off_cpu:nanoseconds:off_cpu:count"),
        (["--probe", f"{LIBC}:malloc"], ["ls"], "probe:duration:nanoseconds:probe:count"),
    ],
    ids=["cpu", "off-cpu", "probe"],
)
def test_a_recording_comes_back_with_the_same_functions_and_totals(
    way, tmp_path, mode, command, type
):
    output, label = tmp_path / "real.pb.gz", f"host={way.host}"
    profd("record", *mode, "-o", output, "--label", label, *way.flags, "--", *command)
    recorded = counts_in([read_profile(output)])
    assert len(recorded) > 1
    way.expect(recorded, type)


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
