"""The real promtool, and a real Prometheus on loopback."""

import contextlib
import json
import subprocess
import urllib.parse
import urllib.request

from support.guest_images import unpacked_package
from support.profd import wait_until
from support.receiver import free_port


def _program(name):
    return unpacked_package("prometheus") / "usr/bin" / name


def promtool(*arguments, **options):
    command = [_program("promtool"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus:
    """Scrapes these ports as the job `hosts`, and evaluates the rules, once a second."""

    def __init__(self, directory, ports, rule_files):
        targets = [f"127.0.0.1:{port}" for port in ports]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": list(map(str, rule_files)),
            "scrape_configs": [{"job_name": "hosts", "static_configs": [{"targets": targets}]}],
        }
        (directory / "prometheus.yml").write_text(json.dumps(config))
        self._address = f"127.0.0.1:{free_port()}"
        command = [_program("prometheus"), f"--web.listen-address={self._address}"]
        command += [
            f"--config.file={directory}/prometheus.yml",
            f"--storage.tsdb.path={directory}/data",
        ]
        self._process = subprocess.Popen([*command, "--log.level=warn"])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def api(self, route, **parameters):
        url = f"http://{self._address}/api/v1/{route}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            return json.load(answer)["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def wait_for(self, expression):
        def result():
            with contextlib.suppress(OSError):
                return self.query(expression)

        return wait_until(result)
