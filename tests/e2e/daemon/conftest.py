import functools
import os
import uuid
from pathlib import Path

import pytest

from support.daemon import Daemon, Host
from support.profd import wait_until


@pytest.fixture
def host():
    with Host() as namespaces:
        yield namespaces


@pytest.fixture
def start(host, tmp_path):
    return functools.partial(Daemon, host, tmp_path)


@pytest.fixture(scope="session")
def load(compiled):
    return compiled("daemon_load.c")


@pytest.fixture
def cgroup():
    """A cgroup v2 directory of the test's own. Name it before `host`, so that it outlasts that."""
    root = next(
        path
        for path in (Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified"))
        if (path / "cgroup.controllers").exists()
    )
    directory = root / f"profd-test-{uuid.uuid4().hex[:8]}"
    directory.mkdir()
    yield directory
    wait_until(lambda: "populated 0" in (directory / "cgroup.events").read_text())
    for path, _, _ in os.walk(directory, topdown=False):
        os.rmdir(path)
