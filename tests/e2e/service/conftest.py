import contextlib

import pytest

from support.service import IS_TEST_HOST, Service, booted_systemd


@pytest.fixture(scope="module")
def init():
    with contextlib.nullcontext(1) if IS_TEST_HOST else booted_systemd() as pid:
        yield pid


@pytest.fixture
def service(init):
    service = Service(init)
    yield service
    service.systemctl("stop")
    service.amend_unit()
