"""Uploads to real servers at their default limits, and asks for the profiles back."""

import contextlib
from collections import Counter

import pytest
import upload_profiles as made
from upload_backends import Collector, Parca, Pyroscope
from upload_profiles import sent_stacks, write_profile

from support.profd import profd, wait_until

pytestmark = pytest.mark.slow
CPU_TIME = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"


@pytest.fixture(scope="module", params=["pyroscope-v1", "pyroscope-v2", "parca"])
def backend(request, tmp_path_factory):
    folder, storage = tmp_path_factory.mktemp("backend"), request.param.partition("-")[2]
    server = Pyroscope(folder, storage) if storage else Parca(folder)
    with server.running:
        yield server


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


@pytest.fixture(params=["own", "otlp"])
def way(request, backend, tmp_path):
    if isinstance(backend, Pyroscope):
        return Way(backend, request.param.replace("own", "pyroscope"), tmp_path)
    if request.param == "otlp":
        pytest.skip("Parca has no route for OTLP over HTTP")
    return Way(backend, "parca", tmp_path)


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


def test_a_deep_stack_keeps_its_leaf_and_its_root(way):
    way.upload(made.deep_stack(way.host))
    middle = [*["recurse"] * 499, "[shortened]", *["recurse"] * 498]
    stack = ("leaf", *(["recurse"] * 1500 if way.protocol == "parca" else middle), "main")
    way.expect({stack: 9 * made.PERIOD})


@pytest.mark.parametrize(("types", "name"), [(made.OFF_CPU, "off_cpu"), (made.PROBE, "probe")])
def test_other_kinds_come_back_apart_from_cpu_time(way, types, name):
    samples = made.small_host(way.host)
    way.upload(samples, types=types)
    time = nanoseconds(samples)
    counts = {stack: value // made.PERIOD for stack, value in time.items()}
    way.expect(counts, f"{name}:{types[0][0]}:count:{name}:count")
    way.expect(time, f"{name}:{types[1][0]}:nanoseconds:{name}:count")


def test_a_profile_that_is_too_old_is_refused_for_good(way):
    if way.protocol == "parca":
        pytest.skip("Parca takes profiles of any age")
    message = way.upload(made.small_host(way.host), age=2 * 3600, status=1).stderr
    assert "answered 400" in message
    assert "trying again" not in message


def test_the_wrong_protocol_is_not_taken_for_success(backend, small):
    protocol = "parca" if isinstance(backend, Pyroscope) else "pyroscope"
    profd("upload", small, "--upload", backend.url, "--protocol", protocol, status=1)


def test_a_collector_takes_otlp(tmp_path):
    collector = Collector(tmp_path)
    samples = made.small_host() + made.many_stacks() + made.long_names()
    with collector.running:
        Way(collector, "otlp", tmp_path).upload(samples)
        wait_until(lambda: collector.stacks().total() >= sent_stacks(samples).total())
        assert collector.stacks() == sent_stacks(samples)
