"""Samples of a Go program get its pprof labels, and uploads keep them on the host."""

import gzip
import os
import zlib

import pytest

from support.daemon import BEARER, Daemon, Host
from support.names import go_build
from support.pprof import decode_profile, read_profile
from support.profd import ROOT, profd
from support.receiver import Receiver
from support.recording import record, samples_in

SOURCE = ROOT / "tests/e2e/programs/traces/labels.go"
IDS = {"trace_id", "span_id"}


def labels_in(profile, function, at_least=20):
    """What the program has set, in the samples that have any of it."""
    common = set(samples_in(profile, "main.plain")[0].labels) if at_least else set()
    found = [
        {key: value for key, value in sample.labels.items() if key not in common}
        for sample in samples_in(profile, function, at_least)
    ]
    assert any(found)
    return [labels for labels in found if labels]


def check_labels(profile):
    for labels in labels_in(profile, "main.traced"):
        span = labels["span_id"]
        ids = {"trace_id": f"ab{span:0>30}", "span_id": span}
        assert labels == ids | {"route": "/cart", "user": "ada@example.com"}
    for labels in labels_in(profile, "main.crowded"):
        assert len(labels) == 10
        assert all(value == key.replace("key", "value") for key, value in labels.items())
    for sample in samples_in(profile, "main.plain"):
        assert not [key for key in sample.labels if key in IDS or key.startswith(("key", "route"))]
    assert profile.counter("dropped labels") >= 4 * len(labels_in(profile, "main.crowded"))


@pytest.fixture(scope="module")
def recorded(go_labels, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    record(folder, go_labels, 1, flags=["--label", "zone=given"])
    return folder / "recorded.pb.gz"


def test_a_stripped_programs_labels_are_read(recorded):
    check_labels(read_profile(recorded))


def test_a_program_cannot_set_profds_own_labels(recorded):
    for labels in labels_in(read_profile(recorded), "main.forging"):
        assert labels == {
            "exported_pid": "1",
            "exported_namespace": "kube-system",
            "exported_state": "running",
            "exported_zone": "mine",
            "exported_trace_id": "not an id",
        }


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.18", "1.21", "1.22", "1.23", "1.24", "1.25", "1.26"])
def test_each_version_of_go_is_read(version, tmp_path):
    check_labels(record(tmp_path, go_build([SOURCE], tmp_path / "labels", go=version), 1.5))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["-buildmode=pie"], ["-ldflags=-linkmode=external"]])
def test_other_ways_to_link_are_read(flags, tmp_path):
    program = go_build([SOURCE], tmp_path / "labels", *flags, CGO_ENABLED="1")
    check_labels(record(tmp_path, program, 1.5))


@pytest.mark.slow
def test_a_wait_in_a_system_call_has_its_labels(go_labels, tmp_path):
    samples = samples_in(record(tmp_path, go_labels, 1, flags=["--off-cpu"]), "main.blocked")
    assert {sample.labels.get("route") for sample in samples} - {None} == {"/cart"}


@pytest.fixture
def receiver(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with Receiver().start() as server:
        yield server


def all_bytes(request):
    """With each gzip stream in it unpacked."""
    parts, body = [request.body], request.body
    for start in (i for i in range(len(body)) if body.startswith(b"\x1f\x8b\x08", i)):
        parts.append(zlib.decompressobj(wbits=31).decompress(body[start:]))
    return b"".join(parts)


def spans_of(profiles):
    totals = {}
    for sample in (sample for profile in profiles for sample in profile.samples):
        ids = sample.labels.get("trace_id"), sample.labels.get("span_id")
        totals[ids] = totals.get(ids, 0) + sample.values[0]
    return totals


@pytest.mark.parametrize("protocol", ["pyroscope", "otlp", "parca", "http"])
def test_uploads_link_spans_in_one_series_and_keep_other_labels_back(recorded, receiver, protocol):
    profd("upload", recorded, "--upload", receiver.url, "--protocol", protocol)
    (series,) = receiver.series
    assert not IDS & set(series.labels)
    spans = spans_of([decode_profile(recorded.read_bytes())])
    assert len(spans) > 20
    expected = {
        "parca": {(None, None): sum(spans.values())},
        # Before 2.1, it would make a series for each trace.
        "pyroscope": {(None, span): count for (_, span), count in spans.items()},
    }
    assert spans_of([series.profile]) == expected.get(protocol, spans)
    sent = all_bytes(receiver.requests[0])
    assert b"main.traced" in sent
    for private in (b"ada@example.com", b"/cart", b"kube-system"):
        assert private in gzip.decompress(recorded.read_bytes())
        assert private not in sent


@pytest.mark.parametrize("protocol", ["pyroscope", "otlp", "parca", "http"])
def test_upload_label_lets_one_label_out(recorded, receiver, protocol):
    flags = "--upload", receiver.url, "--protocol", protocol
    profd("upload", recorded, *flags, "--upload-label", "route", "--upload-label", "trace_id")
    assert len(receiver.series) == (1 if protocol == "http" else 2)
    sent = all_bytes(receiver.requests[0])
    assert b"/cart" in sent
    assert b"ada@example.com" not in sent
    assert not any(IDS & set(series.labels) for series in receiver.series)
    traces = {trace for trace, _ in spans_of(series.profile for series in receiver.series)}
    assert traces == {None} if protocol == "parca" else len(traces) > 20


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["pyroscope", "otlp", "parca", "http"])
def test_the_names_of_tasks_stay_on_the_host(receiver, protocol, tmp_path):
    script = """import asyncio
async def main():
    await asyncio.create_task(asyncio.sleep(1), name="ada" + "@example.com")
asyncio.run(main())"""
    flags = "--wall", "--upload", receiver.url, "--protocol", protocol
    profile = record(tmp_path, "/usr/bin/python3", "-c", script, flags=flags)
    assert "ada@example.com" in {sample.labels.get("task") for sample in profile.samples}
    assert receiver.requests
    assert b"ada@example.com" not in b"".join(map(all_bytes, receiver.requests))


@pytest.mark.slow
def test_slow_calls_make_no_series_each(server, receiver, tmp_path):
    flags = "--probe", f"{server}:serve_request", "--slower-than", "20ms", "--upload", receiver.url
    profile = record(tmp_path, server, 0.5, "checkout", flags=flags)
    assert len({sample.labels["call"] for sample in profile.samples}) > 1
    assert receiver.series
    assert not any("call" in series.labels for series in receiver.series)


def test_labels_stay_private_in_a_copy_of_the_file(recorded, receiver, tmp_path):
    profd("report", recorded, recorded, "--format", "pprof", "-o", tmp_path / "copy.pb.gz")
    assert b"/cart" in gzip.decompress((tmp_path / "copy.pb.gz").read_bytes())
    profd("upload", tmp_path / "copy.pb.gz", "--upload", receiver.url, "--protocol", "http")
    assert b"/cart" not in all_bytes(receiver.requests[0])


def test_a_page_offers_the_labels_but_holds_no_span(recorded, tmp_path):
    profd("report", recorded, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert '"route"' in page
    assert '"span_id"' not in page


@pytest.mark.slow
def test_the_daemon_stores_labels_that_it_neither_uploads_nor_serves(go_labels, receiver, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, upload=receiver.url, protocol="pyroscope")
        host.spawn(go_labels, 100)
        daemon.wait_for(lambda: any("user" in s.labels for s in daemon.samples("main.traced")))
        served = daemon.get("/debug/pprof/profile?seconds=1", BEARER).body
        daemon.stop()
    for sent in (gzip.decompress(served), b"".join(map(all_bytes, receiver.requests))):
        assert b"span_id" in sent
        assert b"ada@example.com" not in sent
