"""The alert rules and the dashboard in packaging/monitoring."""

import json
import math
import re

import pytest

from support.daemon import Daemon
from support.profd import ROOT, wait_until
from support.prometheus import Prometheus, promtool
from support.receiver import Answer, Receiver

RULES = ROOT / "packaging/monitoring/alerts.yml"
DASHBOARD = json.loads((ROOT / "packaging/monitoring/dashboard.json").read_text())
ALERTS = re.findall(r"- alert: (\w+)", RULES.read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
MIB = 1 << 20

SAMPLES = 'profd_samples_total{profile="cpu"}'
DENIED, DELIVERED = (f'profd_uploads_total{{result="{r}"}}' for r in ("denied", "delivered"))
LOST = 'profd_lost_samples_total{profile="cpu",reason="ring_full"}'
THINNED = 'profd_thinned_samples_total{profile="cpu",reason="max_cpu"}'
TRUNCATED = 'profd_truncated_samples_total{profile="cpu",reason="no_rule"}'
WORKERS = 'profd_resident_memory_bytes{process="workers"}'
# Two hours of a host, a value a minute, in promtool's notation: START+STEPxCOUNT.
HEALTHY = {
    "up": "1x120",
    "profd_build_info": "1x120",
    "profd_start_time_seconds": "5x120",
    "profd_sampling_stalled": "0x120",
    "profd_config_last_reload_successful": "1x120",
    "profd_store_unwritten_files": "0x120",
    "profd_store_lost_total": "0x120",
    "profd_upload_enabled": "1x120",
    "profd_backlog_age_seconds": "10x120",
    "profd_backlog_expired_total": "0x120",
    "profd_refused_files": "0x120",
    DELIVERED: "0+6x120",
    SAMPLES: "0+1000x120",
    **dict.fromkeys([DENIED, LOST, THINNED, TRUNCATED], "0x120"),
    'profd_resident_memory_bytes{process="daemon"}': f"{200 * MIB}x120",
    WORKERS: f"{20 * MIB}x120",
    'profd_kernel_buffer_bytes{profile="cpu"}': f"{100 * MIB}x120",
}
# For each alert, the changes to such a host that make it fire, and then those that must not.
CASES = {
    "ProfdDown": (
        [
            {"up": "1x30 0x90", "profd_build_info": "1x30 stale"},
            {"up": "0x120", "profd_build_info": "_", "job": "monitoring/profd"},
        ],
        [{"up": "1x115 0x5"}, {"up": "0x120", "profd_build_info": "_"}],
    ),
    "ProfdRestarting": (
        [{"profd_start_time_seconds": "1x80 2x9 3x9 4x9 5x9"}],
        [{"profd_start_time_seconds": "1x100 2x20", SAMPLES: "0+1000x100 0+1000x20"}],
    ),
    "ProfdSamplingStalled": (
        [{"profd_sampling_stalled": "0x100 1x20"}],
        [{"profd_sampling_stalled": "0x115 1x5"}, {SAMPLES: "7x120"}],
    ),
    "ProfdReloadFailed": (
        [{"profd_config_last_reload_successful": "1x100 0x20"}],
        [{"profd_config_last_reload_successful": "0x115 1x5"}],
    ),
    "ProfdStoreFailing": (
        [{"profd_store_unwritten_files": "0x100 1+6x20"}],
        [{"profd_store_unwritten_files": "0x117 1x3"}],
    ),
    "ProfdUploadDenied": (
        [{DENIED: "0+1x120", DELIVERED: "9x120"}],
        [{DENIED: "0+1x120"}, {DELIVERED: "9x120"}],
    ),
    "ProfdUploadDelayed": (
        [{"profd_backlog_age_seconds": "0x90 0+60x30"}],
        [
            {"profd_backlog_age_seconds": "0+60x120", "profd_upload_enabled": "0x120"},
            {"profd_backlog_age_seconds": "0x119 3600"},
        ],
    ),
    "ProfdUploadRefused": (
        [{"profd_refused_files": "0x100 3x20"}],
        [{"profd_refused_files": "3x110 0x10"}],
    ),
    "ProfdProfilesDropped": (
        [{"profd_backlog_expired_total": "0x110 1x10"}, {"profd_store_lost_total": "0x110 1x10"}],
        [{"profd_backlog_expired_total": "0x10 1x110"}],
    ),
    "ProfdSamplesLost": (
        [{LOST: "0+20x120"}, {LOST: "0+20x120", SAMPLES: "7x120"}],
        [{LOST: "0+5x120"}, {LOST: "0x110 9000x10"}],
    ),
    "ProfdSamplesThinned": (
        [{THINNED: "0+1000x120"}],
        [
            {THINNED: "0+100x120"},
            {
                THINNED.replace('"cpu"', '"off-cpu"'): "0+9000x120",
                SAMPLES.replace('"cpu"', '"off-cpu"'): "0+1000x120",
            },
        ],
    ),
    "ProfdStacksTruncated": (
        [{TRUNCATED: "0+200x120"}],
        [{TRUNCATED: "0+50x120"}, {TRUNCATED: "0+5x120", SAMPLES: "0+10x120"}],
    ),
    "ProfdMemoryHigh": (
        [{WORKERS: f"{120 * MIB}x120"}],
        [{WORKERS: f"{20 * MIB}x115 {300 * MIB}x5"}],
    ),
}


def as_grafana_sends(expression):
    for variable, value in ("$job", "hosts"), ("$instance", ".*"), ("$__rate_interval", "1m"):
        expression = expression.replace(variable, value)
    return expression


def rule_test(changes, alert):
    """Of all alerts only this one fires, or none, and never on the healthy host beside it."""

    def series(instance, values):
        job = values.pop("job", "hosts")
        for name, text in values.items():
            metric, _, labels = name.rstrip("}").partition("{")
            target = f'job="{job}",instance="{instance}"'
            yield {"series": f"{metric}{{{target},{labels}}}", "values": text}

    firing = [{"labels": f'{{alertname="{alert}",instance="a"}}', "value": 1}] if alert else []
    query = 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
    return {
        "name": f"{alert or 'quiet'}: {changes}",
        "interval": "1m",
        "input_series": [*series("a", HEALTHY | changes), *series("b", dict(HEALTHY))],
        "promql_expr_test": [{"expr": query, "eval_time": "2h", "exp_samples": firing}],
    }


def test_rules_and_dashboard_name_only_what_the_daemon_exports(start):
    exported = {}
    for series in start().metrics():
        name = "profd_" + series.partition("{")[0]
        exported.setdefault(name, set()).update(re.findall(r'(\w+)="(.*?)"', series))
    keys = {"job", "instance"} | {key for labels in exported.values() for key, _ in labels}
    queries = [target["expr"] for target in TARGETS]
    queries += [variable["query"] for variable in DASHBOARD["templating"]["list"]]
    for text in [RULES.read_text(), *queries, *HEALTHY]:
        for name, selector in re.findall(r"(profd_\w+)(\{.*?\})?", text):
            assert set(re.findall(r'(\w+)="(.*?)"', selector)) <= exported[name], text
        for grouping in re.findall(r"\b(?:by|without|on|ignoring) \((.*?)\)", text):
            assert set(grouping.split(", ")) <= keys, text


def test_each_alert_has_cases_and_a_row_in_the_manual():
    manual = (ROOT / "docs/rollout.md").read_text()
    assert ALERTS == list(CASES) == re.findall(r"^\| `(Profd\w+)`", manual, re.M)


@pytest.mark.slow
def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    tests = [rule_test({}, None)]
    for alert, (firing, quiet) in CASES.items():
        tests += [rule_test(changes, alert) for changes in firing]
        tests += [rule_test(changes, None) for changes in quiet]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", tmp_path / "tests.yml")


@pytest.mark.slow
def test_promtool_accepts_the_metrics_and_the_dashboards_queries(start, tmp_path):
    promtool("check", "metrics", input=start(off_cpu="true").get("/metrics").body.decode())
    rules = [
        {"record": f"panel:{index}", "expr": as_grafana_sends(target["expr"])}
        for index, target in enumerate(TARGETS)
    ]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


@pytest.mark.slow
def test_a_real_prometheus_fills_each_panel_and_fires_alerts(host, load, tmp_path):
    def firing():
        alerts = [a for a in prometheus.api("alerts")["alerts"] if a["state"] == "firing"]
        assert not any("error" in text for a in alerts for text in a["annotations"].values())
        return {(a["labels"]["alertname"], a["labels"]["instance"]) for a in alerts}

    def daemon(name, **settings):
        (tmp_path / name).mkdir()
        return Daemon(host, tmp_path / name, interval="500ms", **settings)

    # The rules as shipped, and a copy that does not wait.
    hasty = re.sub(r" +for: .*\n", "", RULES.read_text()).replace("alert: Profd", "alert: Hasty")
    (tmp_path / "hasty.yml").write_text(hasty)
    host.spawn(load)
    with Receiver() as backend, Receiver() as closed:
        closed.decide = lambda request: Answer(401)
        well = daemon("well", upload=backend.start().url, off_cpu="true")
        ill = daemon("ill", upload=closed.start().url, max_age="3s")
        ended = daemon("ended")
        assert not ill.reload(frequency="often")
        ports = [well.port, ill.port, ended.port]
        with Prometheus(tmp_path, ports, [RULES, tmp_path / "hasty.yml"]) as prometheus:
            prometheus.wait_for("count(count_over_time(profd_build_info[1m]) > 3) == 3")
            for target in TARGETS:
                results = prometheus.query(as_grafana_sends(target["expr"]))
                assert results, target
                for result in results:
                    assert math.isfinite(float(result["value"][1])), target
                    legend = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
                    assert set(result["metric"]) == set(legend), target
            ended.stop()
            host.run("mount", "--bind", "-o", "ro", *[well.settings["dir"] / "v1"] * 2)
            expected = {
                (alert, f"127.0.0.1:{port}")
                for alert, port in [
                    ("ProfdProfilesDropped", ill.port),
                    ("HastyReloadFailed", ill.port),
                    ("HastyUploadDenied", ill.port),
                    ("HastyStoreFailing", well.port),
                    ("HastyDown", ended.port),
                ]
            }
            wait_until(lambda: expected <= firing())
            rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
            assert {rule["health"] for rule in rules} == {"ok"}
