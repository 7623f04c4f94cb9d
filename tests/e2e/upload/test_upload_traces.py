"""Real SDKs publish the context, and real backends take the links."""

import json
import os
import shutil
import subprocess
from collections import Counter

import pytest
from upload_backends import Collector, Parca, Pyroscope

from support.conda import wheel
from support.daemon import Daemon, Host
from support.names import go_program, run
from support.pprof import read_profile
from support.profd import ROOT, profd, wait_until
from support.traces import stacks_of_trace, time_in

pytestmark = pytest.mark.slow
SOURCES = ROOT / "tests/e2e/programs/traces"
GO_MODULES = ["github.com/grafana/otel-profiling-go@v0.7.0", "go.opentelemetry.io/otel/sdk@v1.48.0"]
# Without a network, and with all that would call out turned off.
DDTRACE = {
    "DD_SERVICE": "shop",
    "DD_VERSION": "2.1",
    "DD_TRACE_OTEL_ENABLED": "true",
    "DD_TRACE_AGENT_URL": "unix:///nonexistent",
    "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
    "DD_REMOTE_CONFIGURATION_ENABLED": "false",
    "DD_CRASHTRACKING_ENABLED": "false",
}


@pytest.fixture(scope="module")
def go_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    shutil.copy(SOURCES / "sdk_server.go", folder)
    environment = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    environment.pop("GOROOT", None)
    for step in (["mod", "init", "shop"], ["get", *GO_MODULES], ["mod", "tidy"]):
        run(go_program("1.26"), *step, cwd=folder, env=environment)
    run(go_program("1.26"), "build", "-ldflags=-s -w", cwd=folder, env=environment)
    return [folder / "shop", 400]


@pytest.fixture(scope="module")
def python_server():
    settings = DDTRACE | {"PYTHONPATH": wheel("ddtrace==4.16.0")}
    prefix = ["unshare", "--net", "env", *(f"{key}={value}" for key, value in settings.items())]
    return [*prefix, "/usr/bin/python3", "-B", SOURCES / "sdk_server.py", 400]


@pytest.fixture(params=[("go_server", "main."), ("python_server", "")], ids=["go", "python"])
def server(request):
    """Its command, and what the names of its functions begin with."""
    return request.getfixturevalue(request.param[0]), request.param[1]


def test_a_slow_request_is_explained_by_its_trace_id(server, tmp_path):
    (command, prefix), path = server, tmp_path / "p.pb.gz"
    slow = profd("record", "--wall", "-F", 499, "-o", path, "--", *command).stdout.split()
    stacks = stacks_of_trace([path], slow[-1])
    causes = [time_in(stacks, prefix + name) for name in ("rebuild_index", "wait_for_disk")]
    assert min(causes) > 30e6
    assert sum(causes) > 0.8 * sum(value for _, value in stacks)
    for sample in read_profile(path).samples:
        if prefix + "rebuild_index" in sample.names:
            assert sample.labels.get("trace_id", slow[0]) in slow


def test_the_daemons_store_has_it_too(server, tmp_path):
    command, prefix = server
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1s")
        slow = host.spawn(*command, stdout=subprocess.PIPE, text=True).communicate()[0].split()
        daemon.stop()
        stacks = stacks_of_trace(["--dir", tmp_path / "store"], slow[-1])
        assert time_in(stacks, prefix + "rebuild_index") > 0.7 * sum(v for _, v in stacks) > 0
        if not prefix:
            labels = daemon.samples("rebuild_index")[-1].labels
            assert (labels["service_name"], labels["service_version"]) == ("shop", "2.1")


def spans_in_file(path):
    counts = Counter()
    for sample in read_profile(path).samples:
        if "span_id" in sample.labels:
            counts[sample.labels["trace_id"], sample.labels["span_id"]] += sample.values[0]
    assert len(counts) > 20
    return counts


def test_a_collector_receives_the_links(go_server, tmp_path):
    collector, path = Collector(tmp_path), tmp_path / "p.pb.gz"
    with collector.running:
        flags = "--upload", collector.url, "--protocol", "otlp"
        profd("record", "-F", 999, "-o", path, *flags, "--", *go_server)
        wait_until(collector.stacks)
    assert "GET /cart" not in collector.output.read_text()
    request = json.loads(collector.output.read_text())
    (resource,) = request["resourceProfiles"]
    links = Counter()
    for sample in resource["scopeProfiles"][0]["profiles"][0]["samples"]:
        if index := sample.get("linkIndex"):
            link = request["dictionary"]["linkTable"][index]
            links[link["traceId"], link["spanId"]] += int(sample["values"][0])
    assert links == spans_in_file(path)


@pytest.mark.parametrize("protocol", ["parca", "pyroscope"])
def test_a_backend_makes_no_series_for_a_span(go_server, tmp_path, protocol):
    backend = Parca(tmp_path) if protocol == "parca" else Pyroscope(tmp_path, "v2")
    path = tmp_path / "p.pb.gz"
    with backend.running:
        flags = "--upload", backend.url, "--protocol", protocol
        profd("record", "-F", 999, "-o", path, *flags, "--", *go_server)
        spans_in_file(path)
        wait_until(lambda: "service_name" in backend.label_names())
        assert not {"trace_id", "span_id", "span_name"} & set(backend.label_names())
