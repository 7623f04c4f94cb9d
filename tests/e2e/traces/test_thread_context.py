"""Samples get the ids of the span that their thread works for, and their service's name."""

import json
import subprocess

import pytest

from support.daemon import Daemon, Host
from support.pods import ENTER
from support.pprof import read_profile
from support.profd import ROOT, profd
from support.recording import record, recording, samples_in
from support.service import own_cgroup
from support.traces import stacks_of_trace, time_in

INCLUDE = f"-I{ROOT}/include"
LIBRARIES = {
    "general": ["-mtls-dialect=gnu"],
    "initial": ["-ftls-model=initial-exec"],
    "descriptor": ["-mtls-dialect=gnu2"],
    "large-descriptor": ["-mtls-dialect=gnu2", "-DPADDING=100000"],
}
QUICK = {("gcc", "large-descriptor"), ("musl-gcc", "general")}


def check_spans(profile):
    """No sample has another request's ids. Only the first ones lack theirs."""
    for parity, function in enumerate(["handle_even", "handle_odd"]):
        labelled = [s for s in samples_in(profile, function) if "trace_id" in s.labels]
        assert len(labelled) >= 10
        for sample in labelled:
            assert int(sample.labels["trace_id"], 16) % 2 == parity
            assert sample.labels["span_id"] == sample.labels["trace_id"][16:]
    for sample in samples_in(profile, "between_requests", at_least=5):
        assert not {"trace_id", "span_id"} & set(sample.labels)
    assert services_of(profile) == {("checkout", "1.4.2")}


def services_of(profile):
    traced = [s.labels for s in profile.samples if "trace_id" in s.labels]
    return {(labels["service_name"], labels.get("service_version")) for labels in traced}


def test_the_variable_of_an_executable_is_read(server, tmp_path):
    check_spans(record(tmp_path, server, 0.6, "checkout"))


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
@pytest.mark.parametrize(
    "flags", [["-static"], ["-no-pie"], ["-s", "-rdynamic"]], ids=["static", "fixed", "stripped"]
)
def test_so_is_that_of_other_kinds_of_executable(compiled, compiler, flags, tmp_path):
    server = compiled("traces/server.c", INCLUDE, "-pthread", *flags, compiler=compiler)
    check_spans(record(tmp_path, server, 1, "checkout"))


@pytest.mark.parametrize(
    ("compiler", "kind"),
    [
        pytest.param(compiler, kind, marks=() if (compiler, kind) in QUICK else pytest.mark.slow)
        for compiler in ("gcc", "musl-gcc")
        for kind in LIBRARIES
    ],
)
def test_a_library_that_is_opened_later_is_found(compiled, compiler, kind, tmp_path):
    flags = [INCLUDE, "-shared", "-fPIC", "-s", *LIBRARIES[kind]]
    library = compiled("traces/tracer.c", *flags, compiler=compiler)
    server = compiled("traces/server.c", "-DIN_LIBRARY", "-pthread", compiler=compiler)
    # musl opens no library with such variables later.
    prefix = ["env", f"LD_PRELOAD={library}"] if (kind, compiler) == ("initial", "musl-gcc") else []
    check_spans(record(tmp_path, *prefix, server, 0.9, "checkout", library))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["general", "initial", "descriptor"])
def test_two_libraries_share_one_context(compiled, kind, tmp_path):
    flags = [INCLUDE, "-shared", "-fPIC", "-s", *LIBRARIES[kind]]
    # The first has the variable that counts, at another offset. The second is the one in use.
    first = compiled("traces/tracer.c", *flags, "-DPADDING=64")
    second = compiled("traces/tracer.c", *flags)
    server = compiled("traces/server.c", "-DIN_LIBRARY", "-pthread")
    # With the legacy layout the second lies higher, so profd comes to it first.
    prefix = "setarch", "--addr-compat-layout", "env", f"LD_PRELOAD={first}"
    check_spans(record(tmp_path, *prefix, server, 0.6, "checkout", second))


@pytest.mark.parametrize("mode", ["--wall", pytest.param("--off-cpu", marks=pytest.mark.slow)])
def test_a_wait_that_begins_before_profd_knows_the_program_gets_its_ids(compiled, mode, tmp_path):
    program, path = compiled("traces/sleeper.c", INCLUDE), tmp_path / "p.pb.gz"
    profd("record", mode, "-o", path, "--", program)
    assert time_in(stacks_of_trace([path], f"{1:032x}"), "main") > 50e6


@pytest.mark.parametrize(
    "mode", ["--wall", pytest.param("--off-cpu", marks=pytest.mark.slow)], ids=["wall", "off-cpu"]
)
def test_a_slow_request_is_explained_by_its_trace_id(server, tmp_path, mode):
    path = tmp_path / "p.pb.gz"
    slow = profd("record", mode, "-F", 999, "-o", path, "--", server, 0.7, "checkout").stdout
    stacks = stacks_of_trace([path], slow.split()[-1])
    assert time_in(stacks, "wait_for_disk") >= 25e6
    if mode == "--wall":
        assert time_in(stacks, "rebuild_index") >= 15e6
    assert not time_in(stacks, "handle_even") + time_in(stacks, "between_requests")


@pytest.mark.slow
def test_a_probed_call_has_its_span(server, tmp_path):
    path = tmp_path / "p.pb.gz"
    probe = "--probe", f"{server}:wait_for_disk"
    slow = profd("record", *probe, "-o", path, "--", server, 1, "checkout").stdout.split()
    traces = {sample.labels.get("trace_id") for sample in read_profile(path).samples} - {None}
    assert slow[-1] in traces
    assert traces <= set(slow)


def test_the_daemons_store_has_the_slow_request(server, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path, frequency=499)
        served = host.spawn(server, 1, "checkout", stdout=subprocess.PIPE, text=True)
        slow = served.communicate()[0].split()
        daemon.stop()
        stacks = stacks_of_trace(["--dir", tmp_path / "store"], slow[-1])
        assert time_in(stacks, "rebuild_index") > 0.7 * sum(value for _, value in stacks) > 0
        assert ("checkout", "1.4.2") in set().union(*map(services_of, daemon.profiles()))


@pytest.mark.slow
def test_a_process_that_ran_before_is_named_from_its_first_sample(server, spawn, tmp_path):
    running = spawn(server, 100, "checkout", stdout=subprocess.PIPE)
    running.stdout.readline()
    with recording(tmp_path / "p.pb.gz", "-p", running.pid, "-F", 999):
        for _ in range(12):
            running.stdout.readline()
    profile = read_profile(tmp_path / "p.pb.gz")
    assert {sample.labels["service_name"] for sample in profile.samples} == {"checkout"}
    running.stdout.close()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kernel", "other", "payments/api/app", "unknown_service:java"])
def test_some_names_are_not_a_programs_to_choose(server, tmp_path, name):
    (unnamed,) = services_of(record(tmp_path, server, 0.4, ""))
    assert services_of(record(tmp_path, server, 0.4, name)) == {(unnamed[0], "1.4.2")}


@pytest.mark.slow
def test_a_published_name_changes_nothing_about_who_is_profiled(server, tmp_path):
    """`--container` also goes by the service's name, as profd finds it."""
    path = tmp_path / "p.pb.gz"
    with own_cgroup() as cgroup, Host() as host:
        places = [cgroup / f"docker-{digit * 64}.scope" for digit in "ab"]
        host.run("mount", "-t", "tmpfs", "state", "/var/lib")
        for place, name in zip(places, ["wanted", "stranger"], strict=True):
            folder = host.path(f"/var/lib/docker/containers/{place.stem.removeprefix('docker-')}")
            folder.mkdir(parents=True)
            config = {"Labels": {"com.docker.compose.service": name}}
            (folder / "config.v2.json").write_text(json.dumps({"Name": "/c", "Config": config}))
        for place, claimed in zip(places, ["hidden", "wanted"], strict=True):
            command = "sh", "-c", ENTER, place, server, 100, claimed
            host.spawn(*command, stdout=subprocess.PIPE).stdout.readline()
        profd("record", "--container", "wanted", "-d", "1s", "-o", path, prefix=host.prefix)
    labels = [sample.labels for sample in samples_in(read_profile(path), "serve", at_least=5)]
    assert {(each["container_id"], each["service_name"]) for each in labels} == {
        ("a" * 64, "hidden")
    }


@pytest.mark.slow
def test_a_given_label_wins_over_the_published_name(server, tmp_path):
    profile = record(tmp_path, server, 0.4, "checkout", flags=["--label", "service_name=given"])
    assert services_of(profile) == {("given", "1.4.2")}
