"""Recipes find a thread's variables, in each way that compilers and loaders place them."""

import subprocess

import pytest

from support.profd import PROFD

SOURCE = "runtimes/thread_locals.c"
TOOL = PROFD.parent / "tests/tools/find_thread_local"
LIBRARIES = {
    "general": ['-DLIBRARY="default"'],
    "local": ['-DLIBRARY="hidden"', "-ftls-model=local-dynamic"],
    "initial": ['-DLIBRARY="hidden"', "-ftls-model=initial-exec"],
    "descriptor": ['-DLIBRARY="default"', "-mtls-dialect=gnu2"],
    "large-descriptor": ['-DLIBRARY="hidden"', "-mtls-dialect=gnu2", "-DPADDING=100000"],
}


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
@pytest.mark.parametrize("kind", ["executable", *LIBRARIES])
def test_a_variable_and_a_key_are_found(kind, compiler, compiled):
    if kind == "executable":
        flags = ["-DPROGRAM", '-DLIBRARY="default"', "-rdynamic"]
        command = [compiled(SOURCE, "-w", *flags, compiler=compiler), TOOL]
    else:
        library = compiled(SOURCE, "-shared", "-fPIC", *LIBRARIES[kind], compiler=compiler)
        command = [compiled(SOURCE, "-w", "-DPROGRAM", compiler=compiler), TOOL, library]
    # musl opens no library with such variables later.
    env = {"LD_PRELOAD": str(library)} if (kind, compiler) == ("initial", "musl-gcc") else None
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stdout + result.stderr
