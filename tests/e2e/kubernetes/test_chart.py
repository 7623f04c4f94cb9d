"""What the Helm chart renders, without a cluster."""

import os
import re
import subprocess

import pytest
import yaml
from cluster import CHART, MANIFEST, helm_program

from support.profd import ROOT, profd


def helm(*arguments, status=0, values=None):
    command = [helm_program(), *arguments, "--values=-"]
    result = subprocess.run(command, input=yaml.dump(values or {}), capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def render(*flags, **values):
    """The objects by their kind."""
    text = helm("template", "profd", CHART, *flags, values=values).stdout
    return {document["kind"]: document for document in yaml.safe_load_all(text)}


def pod_of(objects):
    return objects["DaemonSet"]["spec"]["template"]


def test_the_chart_passes_lint_and_has_the_programs_version():
    helm("lint", "--strict", CHART)
    version = re.search(r"\d+\.\d+\.\d+", profd("--version").stdout)[0]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version


def test_the_plain_manifest_is_the_charts_and_holds_no_secret():
    env = {**os.environ, "PATH": f"{helm_program().parent}:{os.environ['PATH']}"}
    rendered = subprocess.check_output(ROOT / "scripts/render-manifest", env=env, text=True)
    assert MANIFEST.read_text() == rendered, f"run scripts/render-manifest >{MANIFEST}"
    assert "Secret" not in {document["kind"] for document in yaml.safe_load_all(rendered)}


def test_each_install_has_its_own_token_unless_the_page_is_off():
    assert render()["Secret"]["data"] != render()["Secret"]["data"]
    without = render(page={"enabled": False})
    assert "Secret" not in without and "token" not in str(without["ConfigMap"])


def test_profd_takes_the_settings_and_finds_each_secret_where_it_is_mounted(tmp_path):
    upload = {"url": "https://me@backend:4318", "protocol": "otlp", "tokenSecret": "password"}
    upload |= {"caSecret": "authority", "clientCertSecret": "client"}
    settings = {"frequency": 49, "off-cpu": True, "label": ["a=b", "c=d"], "cpus": None}
    objects = render(upload=upload, settings=settings)

    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=a -keyout key.pem -out cert.pem"
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    cert, key = ((tmp_path / name).read_text() for name in ("cert.pem", "key.pem"))
    secrets = {
        "profd-page": {"token": "one"},
        "password": {"token": "two"},
        "authority": {"ca.crt": cert},
        "client": {"tls.crt": cert, "tls.key": key},
    }
    for source in pod_of(objects)["spec"]["volumes"][0]["projected"]["sources"][1:]:
        (item,) = source["secret"]["items"]
        (tmp_path / item["path"]).write_text(secrets[source["secret"]["name"]][item["key"]])
    config = objects["ConfigMap"]["data"]["profd.conf"].replace("/etc/profd", str(tmp_path))
    (tmp_path / "profd.conf").write_text(config)

    in_force = profd("run", "--check", "--config", tmp_path / "profd.conf").stdout.splitlines()
    assert {"frequency = 49", "off-cpu = true", "label = a=b", "label = c=d"} <= set(in_force)
    assert {"protocol = otlp", "listen = [::]:9466"} <= set(in_force)
    for name in ("listen-token-file", "token-file", "ca-file", "cert-file", "key-file"):
        assert f"{name} = {tmp_path / name}" in in_force


def test_only_a_changed_setting_replaces_the_pods():
    usual = pod_of(render())
    assert pod_of(render()) == usual != pod_of(render(settings={"frequency": 49}))


def test_an_older_cluster_gets_the_apparmor_profile_as_an_annotation():
    pod = pod_of(render("--kube-version=1.29.3-eks"))
    annotation = "container.apparmor.security.beta.kubernetes.io/profd"
    assert pod["metadata"]["annotations"][annotation] == "unconfined"
    assert not re.search("appArmorProfile|recursiveReadOnly", str(pod))


def test_the_pod_monitor_selects_the_pods_and_their_port():
    objects = render(metrics={"podMonitor": {"enabled": True, "labels": {"release": "prom"}}})
    monitor, pod = objects["PodMonitor"], pod_of(objects)
    assert monitor["metadata"]["labels"]["release"] == "prom"
    assert monitor["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    (port,) = pod["spec"]["containers"][0]["ports"]
    assert monitor["spec"]["podMetricsEndpoints"][0]["port"] == port["name"]


@pytest.mark.parametrize(
    "values, message",
    [
        ({"uplaod": {"url": "http://backend"}}, "uplaod"),
        ({"upload": {"url": "backend:4040"}}, "url"),
        ({"upload": {"protocol": "grpc"}}, "otlp"),
        ({"upload": {"url": "https://me:secret@backend"}}, "upload.tokenSecret"),
        ({"settings": {"dir": "/data"}}, "store.hostPath"),
    ],
)
def test_a_mistake_in_the_values_stops_the_install(values, message):
    assert message in helm("template", "profd", CHART, values=values, status=1).stderr
