"""Starts real backends on loopback, with their outside calls off, and queries them."""

import base64
import contextlib
import json
import os
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from collections import Counter

import pytest
from upload_profiles import shown_names

from support.pprof import decode_profile
from support.profd import wait_until
from support.protobuf import Message, encode
from support.receiver import free_port

LOOPBACK = "127.0.0.1"


def fetch(url, body=None, type=None):
    request = urllib.request.Request(url, body, {"Content-Type": type} if type else {})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=120) as response:
        return response.read()


def answers(url, *request):
    try:
        fetch(url, *request)
    except OSError:
        return False
    return True


@contextlib.contextmanager
def running(variable, folder, flags, is_ready):
    if not os.environ.get(variable):
        pytest.skip(f"${variable} does not name the server's binary")
    with open(folder / "log", "w") as log:
        command = [os.environ[variable], *flags]
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        wait_until(lambda: server.poll() is not None or is_ready(), timeout=180)
        assert server.poll() is None, (folder / "log").read_text()
        yield
    finally:
        server.kill()
        server.wait()


def stacks_of(pprof):
    counts = Counter()
    for sample in decode_profile(pprof).samples if pprof else []:
        counts[shown_names(sample)] += sample.values[0]
    return counts


def selector(labels):
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in labels.items())
    return "{" + ",".join(pairs) + "}"


class Pyroscope:
    def __init__(self, folder, storage):
        http, grpc, raft = free_port(), free_port(), f"{LOOPBACK}:{free_port()}"
        self.url = f"http://{LOOPBACK}:{http}"
        addresses = """
            server.http-listen-address server.grpc-listen-address admin-server.http-listen-address
            memberlist.bind-addr memberlist.advertise-addr ingester.lifecycler.addr
            segment-writer.lifecycler.addr query-frontend.instance-addr
            distributor.ring.instance-addr compactor.ring.instance-addr
            query-scheduler.ring.instance-addr overrides-exporter.ring.instance-addr
            store-gateway.sharding-ring.instance-addr
        """
        flags = {
            **dict.fromkeys(addresses.split(), LOOPBACK),
            "architecture.storage": storage,
            "write-path": "ingester" if storage == "v1" else "segment-writer",
            "enable-query-backend": str(storage != "v1").lower(),
            "server.http-listen-port": http,
            "server.grpc-listen-port": grpc,
            "admin-server.http-listen-port": free_port(),
            "memberlist.bind-port": free_port(),
            "metastore.address": f"{LOOPBACK}:{grpc}",
            "query-backend.address": f"{LOOPBACK}:{grpc}",
            "metastore.raft.bind-address": raft,
            "metastore.raft.advertise-address": raft,
            "usage-stats.enabled": "false",
            "self-profiling.disable-push": "true",
            "tracing.enabled": "false",
            **{
                f"{p}.min-ready-duration": "0s" for p in ("ingester", "metastore", "segment-writer")
            },
        }
        flags = [f"-{name}={value}" for name, value in flags.items()]
        self.running = running(
            "PROFD_TEST_PYROSCOPE", folder, flags, lambda: answers(f"{self.url}/ready")
        )

    def call(self, method, *fields):
        url = f"{self.url}/querier.v1.QuerierService/{method}"
        return fetch(url, encode(*fields), "application/proto")

    def stacks(self, type, **labels):
        now = time.time_ns() // 10**6
        query = (1, type), (2, selector(labels)), (3, now - 3600_000), (4, now)
        return stacks_of(self.call("SelectMergeProfile", *query))

    def timeline(self, type, **labels):
        """Of each step that has profiles, their mean."""
        now = time.time_ns() // 10**6
        query = {"profileTypeID": type, "labelSelector": selector(labels), "step": 15}
        query |= {"start": now - 3600_000, "end": now + 15_000}
        query |= {"aggregation": "TIME_SERIES_AGGREGATION_TYPE_AVERAGE"}
        url = f"{self.url}/querier.v1.QuerierService/SelectSeries"
        reply = json.loads(fetch(url, json.dumps(query).encode(), "application/json"))
        return [point["value"] for each in reply.get("series", []) for point in each["points"]]

    def label_names(self):
        now = time.time_ns() // 10**6
        return Message(self.call("LabelNames", (2, now - 3600_000), (3, now))).strings(1)


class Parca:
    def __init__(self, folder):
        address, nowhere = f"{LOOPBACK}:{free_port()}", f"{LOOPBACK}:{free_port()}"
        self.url = f"http://{address}"
        bucket = {"type": "FILESYSTEM", "config": {"directory": "data"}}
        (folder / "parca.yaml").write_text(json.dumps({"object_storage": {"bucket": bucket}}))
        flags = [
            f"--http-address={address}",
            f"--debuginfod-upstream-servers={nowhere}",
            f"--profile-share-server={nowhere}",
            f"--debuginfo-cache-dir={folder}",
        ]
        self.running = running(
            "PROFD_TEST_PARCA", folder, flags, lambda: answers(f"{self.url}/metrics")
        )

    @staticmethod
    def last_hour():
        times = (time.gmtime(time.time() + shift) for shift in (-3600, 1))
        return (time.strftime("%Y-%m-%dT%H:%M:%SZ", each) for each in times)

    def stacks(self, type, **labels):
        start, end = self.last_hour()
        query = {
            "mode": "MODE_MERGE",
            "report_type": "REPORT_TYPE_PPROF",
            "merge.start": start,
            "merge.end": end,
            "merge.query": type + ("" if ":inuse_" in type else ":delta") + selector(labels),
        }
        reply = fetch(f"{self.url}/api/profiles/query?{urllib.parse.urlencode(query)}")
        return stacks_of(base64.b64decode(json.loads(reply).get("pprof", "")))

    def timeline(self, type, **labels):
        """Of a level."""
        start, end = self.last_hour()
        query = {"query": type + selector(labels), "start": start, "end": end, "step": "15s"}
        reply = fetch(f"{self.url}/api/profiles/query_range?{urllib.parse.urlencode(query)}")
        series = json.loads(reply)["series"]
        return [int(point["value"]) for each in series for point in each["samples"]]

    def label_names(self):
        return json.loads(fetch(f"{self.url}/api/profiles/labels"))["labelNames"]


class Collector:
    """An OpenTelemetry Collector that writes what it receives to a file, as JSON."""

    def __init__(self, folder, **http):
        address = f"{LOOPBACK}:{free_port()}"
        self.url, self.output = f"http://{address}", folder / "profiles.json"
        config = {
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": address, **http}}}},
            "exporters": {"file": {"path": str(self.output)}},
            "service": {
                "pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        flags = ["--config=file:config.yaml", "--feature-gates=service.profilesSupport"]
        empty = f"{self.url}/v1development/profiles", b"", "application/x-protobuf"
        self.running = running("PROFD_TEST_OTELCOL", folder, flags, lambda: answers(*empty))

    def stacks(self, type="samples"):
        """Values by service and stack."""
        counts = Counter()
        for line in self.output.read_text().split("\n")[:-1]:
            request = json.loads(line)
            tables = request["dictionary"]
            for resource in request["resourceProfiles"]:
                service = self.labels(tables["stringTable"], resource)["service.name"]
                for profile in resource["scopeProfiles"][0]["profiles"]:
                    if tables["stringTable"][profile["sampleType"]["typeStrindex"]] != type:
                        continue
                    for sample in profile["samples"]:
                        names = self.names(tables, sample["stackIndex"])
                        counts[service, names] += int(sample["values"][0])
        return counts

    @staticmethod
    def labels(strings, resource):
        """The Collector moves a resource's texts into the table of strings."""
        return {
            strings[pair["keyStrindex"]]: strings[pair["value"]["stringValueStrindex"]]
            for pair in resource["resource"]["attributes"]
        }

    @staticmethod
    def names(tables, stack):
        return tuple(
            tables["stringTable"][tables["functionTable"][line["functionIndex"]]["nameStrindex"]]
            for location in tables["stackTable"][stack]["locationIndices"]
            for line in tables["locationTable"][location]["lines"]
        )
