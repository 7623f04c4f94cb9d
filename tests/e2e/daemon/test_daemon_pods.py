"""The labels of Kubernetes pods, and choosing them by namespace."""

import shutil

import pytest

from support.pods import Node
from support.profd import profd

pytestmark = pytest.mark.sanitized
KEYS = ("namespace", "pod", "container", "workload", "image", "service_name")
IMAGE = "registry.example:5000/shop/app:1.2"


@pytest.fixture
def node(cgroup, host):
    return Node(host, cgroup)


def test_containers_of_one_name_stay_apart_by_namespace_and_workload(node, start, host, load):
    daemon = start()
    for path in ("payments/api-7d9c6b5f84-x2x7q/app", "search/index-0/app"):
        host.run(*node.container(path).prefix, load, 0.1)
    daemon.stop()
    assert {tuple(s.labels[key] for key in KEYS) for s in daemon.samples("steady_work")} == {
        ("payments", "api-7d9c6b5f84-x2x7q", "app", "api", IMAGE, "payments/api/app"),
        ("search", "index-0", "app", "index", IMAGE, "search/index/app"),
    }


def test_a_pod_keeps_its_names_when_its_files_and_cgroup_go_as_it_ends(node, start, host, load):
    daemon = start(interval="1h")
    container = node.container("batch/report-29321280-k8x2v/main")
    host.run(*container.prefix, load, 0.5)
    shutil.rmtree(container.description.parent)
    container.cgroup.rmdir()
    daemon.stop()
    found = {s.labels["service_name"] for s in daemon.samples("steady_work")}
    assert found == {"batch/report/main"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"namespace": "payments, team-*"}, {"payments", "team-a", "team-b"}),
        ({"namespace": "team-*", "exclude_namespace": "team-b"}, {"team-a"}),
        ({"exclude_namespace": "payments"}, {"team-a", "team-b", "the host"}),
    ],
)
def test_namespaces_choose_what_is_profiled(node, start, host, load, settings, expected):
    daemon = start(**settings)
    for namespace in ("payments", "team-a", "team-b"):
        host.run(*node.container(f"{namespace}/web-0/app").prefix, load, 0.1)
    host.run(load, 0.1)
    daemon.wait_for_intervals(2)
    assert daemon.metrics()['lost_samples_total{profile="cpu",reason="unidentified"}'] == 0
    # It may be in any namespace.
    host.run(*node.container("unknown/web-0/app", image=None).prefix, load, 0.1)
    daemon.wait_for_intervals(2)
    assert daemon.metrics()['lost_samples_total{profile="cpu",reason="unidentified"}'] >= 10
    daemon.stop()
    samples = [sample for profile in daemon.profiles() for sample in profile.samples]
    assert {s.labels.get("namespace", "the host") for s in samples} == expected
    assert all("namespace" in s.labels for s in samples if "pod_uid" in s.labels)


def test_a_name_that_no_namespace_can_have_is_refused():
    for name in ("Kube System", "[vault]", "[vault", "vault]", "!vault", "^kube-*", "a[]"):
        result = profd("run", "--check", "--exclude-namespace", name, status=2)
        assert "matches no namespace" in result.stderr
    assert "[!k]?-[a-c]*" in profd("run", "--check", "--namespace", "[!k]?-[a-c]*").stdout
