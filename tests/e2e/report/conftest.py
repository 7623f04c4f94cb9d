import pytest

from support.browser import Browser


@pytest.fixture(scope="package")
def chromium():
    started = Browser()
    yield started
    started.driver.quit()


@pytest.fixture
def browser(chromium):
    yield chromium
    errors = chromium.errors()
    chromium.driver.get("about:blank")
    chromium.errors()
    assert errors == []
