"""profd under real systemd, with the unit that is shipped."""

import contextlib
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

from support.procfs import children
from support.profd import OWN_PID_NAMESPACE, PROFD, ROOT, wait_until

# Whether the tests run under a systemd that was started for them, whose service they may take over.
IS_TEST_HOST = Path("/run/profd-test-host").exists()
STORE = "/var/lib/profd"


@contextlib.contextmanager
def own_cgroup():
    """A new cgroup v2 directory, whose processes must end with the block."""
    root = next(
        path
        for path in (Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified"))
        if (path / "cgroup.controllers").exists()
    )
    directory = root / f"profd-test-{uuid.uuid4().hex[:8]}"
    directory.mkdir()
    try:
        yield directory
    finally:
        wait_until(lambda: "populated 0" in (directory / "cgroup.events").read_text())
        for path, _, _ in os.walk(directory, topdown=False):
            os.rmdir(path)


@contextlib.contextmanager
def booted_systemd():
    """Starts systemd in namespaces of its own, and gives its PID."""
    with own_cgroup() as cgroup:
        command = ["sh", "-c", 'echo 0 >"$0"/cgroup.procs && exec "$@"', cgroup]
        command += [*OWN_PID_NAMESPACE, "--cgroup", "--ipc", "--net", "--uts"]
        command += ["bash", Path(__file__).with_name("systemd_init.sh"), PROFD, ROOT]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as outer:
            (init,) = wait_until(lambda: children(outer.pid))
            try:
                socket = Path(f"/proc/{init}/root/run/systemd/private")
                wait_until(lambda: outer.poll() is not None or socket.exists())
                assert outer.poll() is None, "systemd did not start"
                yield init
            finally:
                if outer.poll() is None:
                    os.kill(init, signal.SIGKILL)


class Service:
    """The unit of the systemd with the PID `init`."""

    def __init__(self, init=1):
        assert init != 1 or IS_TEST_HOST, "this is the host's own service"
        self._root = f"/proc/{init}/root"
        self.prefix = ["nsenter", "--all", "--target", str(init)] if init != 1 else []

    def path(self, path):
        return Path(f"{self._root}{path}")

    def run(self, *command, check=True):
        command = [*self.prefix, *map(str, command)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert not (check and result.returncode), f"{command}: {result.stderr}"
        return result

    def systemctl(self, verb):
        """True if it succeeds."""
        return self.run("systemctl", verb, "profd", check=False).returncode == 0

    def send(self, signal_name):
        self.run("systemctl", "kill", "--kill-whom=main", f"--signal={signal_name}", "profd")

    def show(self, name, unit="profd"):
        return self.run("systemctl", "show", "--value", "--property", name, unit).stdout.strip()

    @property
    def log(self):
        """Since `start`. The journal may not know the unit of a process that ended at once."""
        self.run("journalctl", "--sync")
        since = f"--since=@{self._started_at:.6f}"
        return self.run("journalctl", "--all", "--output=cat", "--identifier=profd", since).stdout

    def configure(self, **settings):
        """Keys have underscores for dashes."""
        file = self.path("/etc/profd/conf.d/test.conf")
        file.parent.mkdir(exist_ok=True)
        file.write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))

    def amend_unit(self, *lines):
        """Replaces the drop-in that the last call wrote."""
        file = self.path("/run/systemd/system/profd.service.d/test.conf")
        file.parent.mkdir(exist_ok=True)
        file.write_text("\n".join(["[Service]", *lines, ""]))
        self.run("systemctl", "daemon-reload")

    def start(self, **settings):
        """Starts it anew, with an empty store."""
        self.run("sh", "-c", f"systemctl stop profd; systemctl reset-failed; rm -rf {STORE}/*")
        self.configure(**{"max_cpu": "100%"} | settings)
        self.run("journalctl", "--sync")
        self._settings, self._started_at = settings, time.time()
        assert self.systemctl("start"), self.log

    def files(self):
        return set(self.path(STORE).glob("**/*.pb.gz"))

    def finish(self, output, *flags):
        """Stops it, merges its store into `output`, and gives its messages."""
        # Stopping leaves little time for naming, so an interval ends first.
        self.configure(**self._settings | {"interval": "100ms"})
        assert self.systemctl("reload"), self.log
        before = self.files()
        wait_until(lambda: self.files() - before)
        log = self.log
        assert self.systemctl("stop") and self.show("Result") == "success", log
        report = ["report", "--dir", self.path(STORE), "--format", "pprof", "-o", output, *flags]
        subprocess.run([PROFD, *report], check=True)
        return log
