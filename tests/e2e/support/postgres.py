"""A PostgreSQL server of its own, which listens only on a socket in a private directory."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.profd import wait_until

# The server refuses to run as root.
USER = "nobody"


def program(name):
    """Debian keeps the server's programs out of the path, in a folder for each version."""
    found = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    return max(found, key=lambda path: int(path.parts[-3]))


class Postgres:
    """`pid` is the postmaster's, and all other processes of the server are its children."""

    def __init__(self, directory, pid):
        self.directory, self.pid = directory, pid

    def command(self, client, *arguments):
        """The command line of a client, such as psql or pgbench, for this server."""
        words = [program(client), "-h", self.directory, "-p", 5432, "-U", USER, *arguments]
        return [*map(str, words), *([] if client == "pg_isready" else ["postgres"])]

    def run(self, client, *arguments):
        result = subprocess.run(self.command(client, *arguments), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def is_ready(self):
        return subprocess.run(self.command("pg_isready", "-q")).returncode == 0


@contextmanager
def postgres(scale=1, **settings):
    """Runs a server with pgbench's tables. At scale 1, all of its transactions update one row."""
    account = pwd.getpwnam(USER)
    # pytest's own folders are closed to other users, and too long for a socket's name.
    directory = Path(tempfile.mkdtemp(prefix="profd-postgres-"))
    os.chown(directory, account.pw_uid, account.pw_gid)
    options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    options |= {"cwd": directory, "env": {"LC_ALL": "C"}}
    data = directory / "data"
    settings = {"listen_addresses": "", "unix_socket_directories": directory, **settings}
    try:
        setup = [program("initdb"), "--no-sync", "--auth=trust", data]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL, **options)
        flags = [f"--{key}={value}" for key, value in settings.items()]
        with (
            open(directory / "log", "w") as log,
            subprocess.Popen(
                [program("postgres"), "-D", data, *flags], stderr=log, **options
            ) as main,
        ):
            try:
                server = Postgres(directory, main.pid)
                wait_until(lambda: main.poll() is not None or server.is_ready())
                assert main.poll() is None, (directory / "log").read_text()
                server.run("pgbench", "--initialize", "--quiet", "--scale", scale)
                yield server
            finally:
                main.send_signal(signal.SIGQUIT)  # ends its children too, without a checkpoint
    finally:
        shutil.rmtree(directory)
