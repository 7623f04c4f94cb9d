import os

import pytest
from upload_profiles import small_host, write_profile

from support.receiver import Receiver


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def receiver():
    with Receiver().start() as server:
        yield server


@pytest.fixture
def small(tmp_path):
    return write_profile(tmp_path / "small.pb.gz", small_host())
