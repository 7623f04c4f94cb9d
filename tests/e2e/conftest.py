import functools
import subprocess
from pathlib import Path

import pytest

from support.names import GO_TOOLCHAINS

PROGRAMS = Path(__file__).parent / "programs"
SLOW_CLOCK_LIST = Path(__file__).parent / "guests/slow_clock.txt"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    lines = SLOW_CLOCK_LIST.read_text().splitlines()
    starts = tuple(f"tests/e2e/{line}" for line in lines if line and not line.startswith("#"))
    for item in items:
        if item.nodeid.startswith(starts):
            item.add_marker("slow_clock")


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Compiles a file in programs/, once for each set of flags, and gives the binary's path."""

    @functools.cache
    def compile_program(source, *flags, compiler=None):
        compiler = compiler or ("g++" if source.endswith(".cc") else "gcc")
        binary = tmp_path_factory.mktemp("program") / Path(source).stem
        command = [compiler, "-O2", "-D_GNU_SOURCE", "-o", binary, PROGRAMS / source, *flags]
        if "-m32" in flags:
            # gcc-multilib would supply asm/, but cannot be installed beside a cross compiler.
            command.append("-idirafter/usr/include/x86_64-linux-gnu")
        subprocess.run(command, check=True, cwd=binary.parent)
        return binary

    return compile_program


@pytest.fixture(
    scope="module",
    params=["debian", *(pytest.param(go, marks=pytest.mark.slow) for go in GO_TOOLCHAINS[1:])],
)
def go(request):
    return request.param


@pytest.fixture
def spawn():
    """Starts processes that are killed when the test ends."""
    processes = []

    def start(*command, **options):
        processes.append(subprocess.Popen(list(map(str, command)), **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()
