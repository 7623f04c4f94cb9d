import pytest


@pytest.fixture(scope="session")
def stacks(compiled):
    return compiled("record/stacks.c")


@pytest.fixture(scope="session")
def lives(compiled):
    return compiled("record/lives.c")


@pytest.fixture(scope="session")
def named(compiled):
    """Builds a program that burns its time in a function of the given name."""
    return lambda name, *flags: compiled("record/named.c", f"-DNAME={name}", *flags)
