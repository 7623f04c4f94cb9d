import pytest


@pytest.fixture(scope="session")
def steps(compiled):
    return compiled("memory_steps.c")
