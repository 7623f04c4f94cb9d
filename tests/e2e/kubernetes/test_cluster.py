"""The chart and the image in a real cluster. Each test goes on from where the one before ended."""

import json
import os
import re
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from cluster import CHART, MANIFEST, NODE_ADDRESS, NODE_NAME, make_certificate, running_cluster
from installation import KUBECTL, CollectorInGuest, ProfdPod, eventually, is_ready, stored_profiles
from workloads_in_pods import CHECKOUT, INDEXER, RANKER, SETTLE, STEADY, write_images

from support.pprof import decode_profile
from support.profd import ROOT
from support.recording import in_kernel, user_names

pytestmark = [pytest.mark.slow, pytest.mark.own_daemon]

NODES = {
    "plain": {"is_nested": False, "kernel": "6.1"},
    "nested": {"is_nested": True, "kernel": "6.12", "kernel_flags": "ipv6.disable=1"},
}
# Emulation makes profd many times dearer, so it gets more CPU time than usual.
TEST_VALUES = (
    "resources.requests.cpu=1,settings.max-cpu=100%,settings.frequency=49,settings.interval=4s"
)
ENOUGH_SAMPLES = 100
NOBODY = "65534"


@pytest.fixture(scope="module")
def otelcol():
    if not os.environ.get("PROFD_TEST_OTELCOL"):
        pytest.skip("$PROFD_TEST_OTELCOL does not name the server's binary")
    return Path(os.environ["PROFD_TEST_OTELCOL"]).resolve()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    command = [ROOT / "scripts/build-image", tmp_path_factory.mktemp("image")]
    return Path(subprocess.check_output(command, text=True).splitlines()[-1])


@pytest.fixture(scope="module", params=NODES)
def cluster(request, tmp_path_factory, otelcol, image, compiled):
    directory = tmp_path_factory.mktemp(request.param)
    shares = [otelcol.parent, image.parent]
    with running_cluster(directory, shares=shares, **NODES[request.param]) as cluster:
        for archive in [image, *write_images(directory, compiled)]:
            cluster.load_image(archive)
        namespaces = [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            for name in ("payments", "search")
        ]
        # One pod is older than profd's, and the others are younger.
        cluster.apply(*namespaces, CHECKOUT.manifest())
        eventually(lambda: any(map(is_ready, cluster.pods("payments"))))
        yield cluster


@pytest.fixture(scope="module", autouse=True)
def collector(cluster, otelcol):
    collector = CollectorInGuest(cluster, otelcol)
    collector.start()
    cluster.run(
        f"helm install profd {CHART} -n profd --create-namespace --set {TEST_VALUES} "
        f"--set upload.url=http://{NODE_ADDRESS}:4318 --set upload.protocol=otlp"
    )
    ProfdPod(cluster)
    cluster.apply(INDEXER.manifest(), RANKER.manifest())
    return collector


def stored(cluster, where, at_least=ENOUGH_SAMPLES):
    """One profile of the stored samples that fit, once there are enough."""

    def gather():
        profiles = list(stored_profiles(cluster).values())
        samples = [sample for profile in profiles for sample in profile.samples if where(sample)]
        is_enough = sum(sample.values[0] for sample in samples) >= at_least
        return is_enough and replace(profiles[0], samples=samples)

    return eventually(gather)


def is_known(workload, names):
    """Whether these are the calls from the program's entry to its hot function."""
    if workload is RANKER:
        pattern = r"score rank <module> .*Py_BytesMain .*_start"
    elif workload is INDEXER:
        pattern = r"spin (often|seldom) main \S* \S*"  # musl's two frames have no function symbols
    else:
        pattern = r"spin (often|seldom) main .*_start"
    return bool(re.search(f"(^| ){pattern}$", " ".join(names)))


def pod_of(cluster, workload):
    pods = eventually(lambda: cluster.pods(workload.namespace))
    (pod,) = (pod for pod in pods if pod["metadata"]["labels"]["workload"] == workload.name)
    return pod


def check_workload(cluster, collector, workload, at_least):
    profile = stored(cluster, lambda sample: sample.labels["comm"] == workload.comm, at_least)
    pod = pod_of(cluster, workload)
    container_id = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    expected = [
        ("service_name", "service.name", workload.service),
        ("host", "host.name", NODE_NAME),
        ("namespace", "k8s.namespace.name", workload.namespace),
        ("pod", "k8s.pod.name", pod["metadata"]["name"]),
        ("pod_uid", "k8s.pod.uid", pod["metadata"]["uid"]),
        ("container", "k8s.container.name", "app"),
        ("container_id", "container.id", container_id),
        ("workload", "k8s.workload.name", workload.name),
        ("image", None, workload.image),
        (None, "container.image.name", workload.image.partition(":")[0]),
        (None, "container.image.tag", workload.image.partition(":")[2]),
    ]
    for sample in profile.samples:
        assert {key: value for key, _, value in expected if key}.items() <= sample.labels.items()
        assert re.match("/kubepods[./]", sample.labels["cgroup"])
    assert profile.share(lambda sample: not sample.truncated) >= 0.95
    # The rest is the program's start.
    known = profile.total(where=lambda sample: is_known(workload, user_names(sample)))
    assert known >= 0.8 * profile.total()

    def received():
        samples = [s for s in collector.samples() if s.labels["service.name"] == workload.service]
        arrived = sum(s.count for s in samples if is_known(workload, s.names))
        return arrived >= known and samples

    for sample in eventually(received):
        assert {key: value for _, key, value in expected if key}.items() <= sample.labels.items()


@pytest.mark.parametrize("workload", STEADY, ids=["glibc", "musl", "python"])
def test_a_pod_has_whole_stacks_and_its_names_in_the_store_and_the_collector(
    cluster, collector, workload
):
    check_workload(cluster, collector, workload, ENOUGH_SAMPLES)


def test_so_has_a_pod_that_lives_a_second(cluster, collector):
    cluster.apply(SETTLE.manifest())
    eventually(lambda: cluster.get("/apis/batch/v1/jobs")["items"][0]["status"].get("succeeded"))
    check_workload(cluster, collector, SETTLE, at_least=5)


def test_the_nodes_own_programs_and_its_kernel_are_named(cluster):
    kubelet = stored(cluster, lambda sample: sample.labels["comm"] == "kubelet")
    assert kubelet.share(lambda sample: any("runtime." in name for name in sample.names)) > 0.9
    kernel = [f for sample in kubelet.samples for f in sample.frames if in_kernel(f)]
    assert sum(bool(frame.name) for frame in kernel) > 0.9 * len(kernel)
    programs = {sample.labels["comm"] for sample in stored(cluster, lambda _: True).samples}
    assert ("kube-apiserver" in programs) == (not cluster.is_nested)


def test_profd_is_confined_and_lacks_nothing(cluster):
    pod = ProfdPod(cluster)
    assert not re.search("refused|cannot", pod.log())

    def status_of(name):
        text = cluster.run(f"cat /proc/$(pgrep -xo {name})/status")
        return {key: value.split() for key, value in re.findall(r"(\w+):(.*)", text)}

    daemon, worker = status_of("profd"), status_of("profd-names")
    granted = yaml.safe_load((CHART / "values.yaml").read_text())["security"]["capabilities"]
    assert int(daemon["CapBnd"][0], 16).bit_count() == len(granted)
    assert (daemon["Seccomp"], daemon["NoNewPrivs"]) == (["2"], ["1"])
    assert set(worker["Uid"] + worker["Gid"]) == {NOBODY} and not int(worker["CapPrm"][0], 16)

    mounts = [
        line.split() for line in cluster.run("cat /proc/$(pgrep -xo profd)/mounts").split("\n")
    ]
    writable = {mount[1] for mount in mounts[:-1] if mount[3].startswith("rw")}
    assert {path for path in writable if not path.startswith(("/proc", "/dev"))} <= {
        "/var/lib/profd",
        "/etc/hosts",  # the pod's own
    }
    assert "serviceaccount" not in str(mounts)


def test_a_pod_that_is_deleted_during_an_outage_loses_no_profile(cluster, collector):
    old = ProfdPod(cluster)
    collector.stop()
    eventually(lambda: old.metric("backlog_files") >= 3)
    finished = stored_profiles(cluster)
    cluster.run(f"{KUBECTL} delete pod {old.name}")
    new = ProfdPod(cluster, replacing=old)
    assert new.metric("backlog_files") > 3
    profiles = stored_profiles(cluster)
    assert list(profiles) == list(range(min(finished), max(profiles) + 1))
    assert max(profiles) > max(finished)

    collector.start()
    eventually(lambda: new.metric("backlog_files") == 0)
    expected = Counter()
    for profile in profiles.values():
        for sample in profile.samples:
            expected[profile.time, sample.labels["service_name"]] += sample.values[0]

    def received():
        totals = Counter()
        for sample in collector.samples():
            totals[sample.time, sample.labels["service.name"]] += sample.count
        return expected.keys() <= totals.keys() and {key: totals[key] for key in expected}

    assert eventually(received) == expected


def page_token(cluster):
    template = "{{.data.token | base64decode}}"
    return cluster.run(f"{KUBECTL} get secret profd-page -o go-template='{template}'").strip()


def check_page(cluster, pod):
    cluster.run(f"""
        {KUBECTL} port-forward {pod.name} 9466 >&2 &
        trap "kill $!" EXIT
        until curl -fs http://localhost:9466/healthz; do sleep 1; done
        curl -sS -o /dev/null -w '%{{http_code}}' http://localhost:9466/ >refusal
        curl -fsS -u me:{page_token(cluster)} http://localhost:9466/ -o page.html \\
            'http://localhost:9466/api/graph?service={RANKER.service}' -o graph
    """)
    assert (cluster.directory / "refusal").read_text() == "401"
    assert "<html" in (cluster.directory / "page.html").read_text()
    graph = (cluster.directory / "graph").read_text()
    assert "score" in graph and "seldom" not in graph


def test_port_forward_shows_the_page_to_those_with_the_token(cluster):
    check_page(cluster, ProfdPod(cluster))


def test_exec_records_one_pod(cluster):
    name = pod_of(cluster, CHECKOUT)["metadata"]["name"]
    record = f"profd record --pod payments/{name} -d 8s -o -"
    cluster.run(f"{KUBECTL} exec {ProfdPod(cluster).name} -- {record} >recorded.pb.gz")
    profile = decode_profile((cluster.directory / "recorded.pb.gz").read_bytes())
    assert profile.total() >= 30
    assert {sample.labels["pod"] for sample in profile.samples} == {name}
    assert profile.share(lambda sample: is_known(CHECKOUT, user_names(sample))) >= 0.95


def test_an_upgrade_brings_new_settings_and_a_rotated_secret_needs_no_restart(cluster, collector):
    old, token = ProfdPod(cluster), page_token(cluster)
    server, stranger, client = (
        make_certificate(cluster.directory, name) for name in ("server", "stranger", "client")
    )
    collector.stop()
    collector.start(
        tls={"cert_file": server[0], "key_file": server[1], "client_ca_file": client[0]}
    )
    values = {
        "upload": {
            "url": f"https://{NODE_ADDRESS}:4318",
            "caSecret": "authority",
            "clientCertSecret": "client",
        },
        "settings": {"exclude-namespace": ["search"], "label": ["release=second"]},
    }
    (cluster.directory / "values.json").write_text(json.dumps(values))
    cluster.run(f"""
        {KUBECTL} create secret generic authority --from-file=ca.crt={server[0]}
        {KUBECTL} create secret tls client --cert {stranger[0]} --key {stranger[1]}
        helm upgrade profd {CHART} -n profd --reset-then-reuse-values -f values.json
    """)
    new = ProfdPod(cluster, replacing=old)
    assert page_token(cluster) == token
    eventually(lambda: new.metric("backlog_files") >= 3)
    assert new.metric('uploads_total{result="delivered"}') == 0

    cluster.run(
        f"{KUBECTL} create secret tls client --cert {client[0]} --key {client[1]}"
        f" --dry-run=client -o json | {KUBECTL} replace --validate=false -f -"
    )
    eventually(lambda: new.metric("backlog_files") == 0)
    assert ProfdPod(cluster).name == new.name

    def namespaces():
        samples = (s for s in collector.samples() if s.labels.get("release") == "second")
        found = {sample.labels.get("k8s.namespace.name") for sample in samples}
        return "payments" in found and found

    assert "search" not in eventually(namespaces)


def test_the_plain_manifest_takes_over_the_store_and_shows_the_page(cluster):
    old = ProfdPod(cluster)
    (make_secret,) = re.findall(r"^#   (.*)", MANIFEST.read_text(), re.M)
    cluster.run(
        f"helm uninstall profd -n profd; {KUBECTL} delete pod {old.name} --ignore-not-found"
    )
    cluster.run(f"kubectl apply -f {MANIFEST}; {make_secret}")
    new = ProfdPod(cluster, replacing=old)
    assert new.metric("upload_enabled") == 0
    check_page(cluster, new)
