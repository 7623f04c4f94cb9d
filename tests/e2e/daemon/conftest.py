import functools

import pytest

from support.daemon import Daemon, Host
from support.service import own_cgroup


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
    with own_cgroup() as directory:
        yield directory
