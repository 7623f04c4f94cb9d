"""The offsets that profd uses, against each version's own headers."""

import subprocess

import pytest
from python_stacks import PROGRAMS, VERSIONS

from support.profd import ROOT
from support.pythons import python_program

PRINT_HEADERS = "import sysconfig; print(sysconfig.get_path('include'), end='')"
PRINT_RUNTIME = """
import ctypes, sys
sys.stdout.buffer.write((ctypes.c_char * 900).in_dll(ctypes.pythonapi, "_PyRuntime"))
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_offsets_agree_with_the_headers(version, tmp_path):
    python, program = python_program(version), tmp_path / "compare"
    headers = subprocess.check_output([python, "-c", PRINT_HEADERS], text=True)
    folders = [headers, f"{headers}/internal/mimalloc", ROOT / "src", ROOT / "bpf"]
    sources = [PROGRAMS / "python_layout.c", ROOT / "src/runtime/python/layout.c"]
    sources.append(ROOT / "src/base/reader.c")
    flags = ["-D_GNU_SOURCE", "-w", *(f"-I{folder}" for folder in folders)]
    subprocess.run(["gcc", *flags, *sources, "-o", program], check=True)
    runtime = subprocess.check_output([python, "-c", PRINT_RUNTIME])
    result = subprocess.run([program], input=runtime, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()
    assert result.stdout.count(b"\n") >= 20
