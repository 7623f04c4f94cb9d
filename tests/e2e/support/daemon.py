"""Runs `profd run` in a PID and mount namespace, where it sees only what the test starts there."""

import base64
import contextlib
import http.client
import os
import re
import signal
import subprocess
from pathlib import Path

from support.pprof import decode_profile
from support.procfs import children
from support.profd import OWN_PID_NAMESPACE, PROFD, plain_environment, wait_until

TOKEN = "open sesame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def basic_auth(password):
    return {"Authorization": "Basic " + base64.b64encode(f"any:{password}".encode()).decode()}


class Host:
    """The namespaces. All in them is killed when the `with` block ends."""

    def __enter__(self):
        # A shell as the first process reaps the orphans.
        command = [*OWN_PID_NAMESPACE, "sh", "-c", "echo; sleep infinity; :"]
        self._processes = [subprocess.Popen(command, stdout=subprocess.PIPE)]
        with self._processes[0].stdout as ready:
            ready.readline()
        (self._first,) = children(self._processes[0].pid)
        self.prefix = ["nsenter", "-t", str(self._first), "--pid", "--mount"]
        return self

    def __exit__(self, *_):
        os.kill(self._first, signal.SIGKILL)
        for process in reversed(self._processes):
            process.send_signal(signal.SIGCONT)
            process.wait()

    def spawn(self, *command, **options):
        self._processes.append(subprocess.Popen([*self.prefix, *map(str, command)], **options))
        return self._processes[-1]

    def run(self, *command):
        subprocess.run([*self.prefix, *map(str, command)], check=True)

    def path(self, path):
        """A path as the processes inside see it, with their mounts."""
        return Path(f"/proc/{self._first}/root{path}")


class Daemon:
    """Settings go into its config file, with underscores for dashes. None leaves one out."""

    def __init__(
        self, host, directory, *, prefix=(), program=PROFD, env=None, wait=True, **settings
    ):
        self.config, self.log_file = directory / "profd.conf", directory / "log"
        token_file = directory / "token"
        token_file.write_text(TOKEN + "\n")
        self.host = host
        self.settings = {
            "dir": directory / "store",
            "interval": "200ms",
            "frequency": 199,
            "max_cpu": "100%",  # tests sample far more often than the default allows for
            "min_free": 0,
            "listen": "127.0.0.1:0",
            "listen_token_file": token_file,
        }
        self.configure(**settings)
        with self.log_file.open("w") as log:
            command = [*prefix, program, "run", "--config", self.config]
            self.process = host.spawn(*command, stderr=log, env=plain_environment() | (env or {}))
        (self.pid,) = wait_until(lambda: children(self.process.pid) or self._check_alive())
        if wait:
            self.wait_for_log("started: ")

    def _check_alive(self):
        assert self.process.poll() is None, f"profd has ended:\n{self.log}"

    def configure(self, **settings):
        self.settings |= settings
        given = {key: value for key, value in self.settings.items() if value is not None}
        lines = (f"{key.replace('_', '-')} = {value}\n" for key, value in given.items())
        self.config.write_text("".join(lines))

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for(self, condition):
        return wait_until(lambda: condition() or self._check_alive())

    def wait_for_log(self, text):
        self.wait_for(lambda: text in self.log)

    def reload(self, **settings):
        """True if the new settings were taken."""
        self.configure(**settings)

        def results():
            return re.findall(r"^profd: reload(ed:| failed)", self.log, re.M)

        before = len(results())
        os.kill(self.pid, signal.SIGHUP)
        return self.wait_for(lambda: results()[before:]) == ["ed:"]

    def stop(self, status=0):
        os.kill(self.pid, signal.SIGTERM)
        assert self.process.wait(60) == status, self.log
        assert "Sanitizer" not in self.log, self.log

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        self.process.wait()

    @property
    def port(self):
        return int(re.findall(r"listening on http://.*:(\d+)", self.log)[-1])

    def get(self, path, headers=None, method="GET", body=None):
        """The response, with its `body` read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
        return response

    def metrics(self):
        """The values by name and labels, as written but without "profd_"."""
        lines = self.get("/metrics").body.decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("profd_"): float(value) for name, value in pairs}

    def files(self):
        """The CPU profiles on disk, in the order of writing."""
        found = self.host.path(self.settings["dir"]).glob("v1/**/cpu_*.pb.gz")
        return sorted(found, key=lambda path: int(path.name.split("_")[3].split("-")[0]))

    def profiles(self):
        return [decode_profile(path.read_bytes()) for path in self.files()]

    def samples(self, function):
        """The stored samples that have this function on their stack."""
        return [s for profile in self.profiles() for s in profile.samples if function in s.names]

    def wait_for_intervals(self, count):
        goal = self.metrics()["store_written_total"] + count
        self.wait_for(lambda: self.metrics()["store_written_total"] >= goal)
