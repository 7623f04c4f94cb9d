import pytest

from support.names import go_build
from support.profd import ROOT

SOURCES = ROOT / "tests/e2e/programs/traces"


@pytest.fixture(scope="session")
def server(compiled):
    return compiled("traces/server.c", f"-I{ROOT}/include", "-pthread")


@pytest.fixture(scope="session")
def go_labels(tmp_path_factory):
    output = tmp_path_factory.mktemp("go") / "labels"
    return go_build([SOURCES / "labels.go"], output, "-ldflags=-s -w")
