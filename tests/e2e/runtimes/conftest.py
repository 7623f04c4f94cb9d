import pytest

from support.java import DEBIAN_VERSION, build_programs, java_home

VERSIONS = [
    pytest.param(version, marks=[] if version == DEBIAN_VERSION else pytest.mark.slow)
    for version in (8, 11, 17, 21, 25)
]


@pytest.fixture(scope="session")
def program_flags(tmp_path_factory):
    return build_programs(tmp_path_factory.mktemp("java"))


@pytest.fixture(scope="session", params=VERSIONS)
def jdk(request):
    return java_home(request.param)


@pytest.fixture(scope="session")
def java(jdk, program_flags):
    """The start of a command that runs one of the programs."""
    return [jdk / "bin/java", *program_flags]
