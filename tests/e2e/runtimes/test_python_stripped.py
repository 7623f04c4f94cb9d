"""CPython in a stripped host that exports no symbols."""

import re
import subprocess
from pathlib import Path

import pytest
from python_stacks import PROGRAMS, minor_of, python_frames

from support.debian import DEBIAN
from support.profd import PROFD, profd
from support.pythons import python_program
from support.recording import record, samples_in

TOOL = PROFD.parent / "tests/tools/recover_python"
ARCHIVES = next(Path(f"/usr/lib/python{DEBIAN.python}").glob("config-*"))
# It imports no extension module, as that would need the host's symbols.
SCRIPT = """import time
def inner(): return sorted(range(5000), key=lambda i: i * i)
def outer():
    while time.process_time() < 0.4: inner()
outer()
"""
PLACES = [("<module>", 5), ("outer", 4)]
VERSIONS = ["debian", "3.12", "3.14"] + [
    pytest.param(version, marks=pytest.mark.slow)
    for version in ("3.10", "3.11", "3.13", "3.13t", "3.14t")
]


def check_frames(profile):
    assert profile.share(lambda sample: not sample.truncated) >= 0.99
    assert not any(sample.names.count("inner.<locals>.<lambda>") > 1 for sample in profile.samples)
    for sample in samples_in(profile, "inner", at_least=100):
        frames = python_frames(sample)
        assert [(frame.name, frame.line) for frame in frames[:2]] == PLACES
        assert frames[2].name == "inner"
        assert len(frames) == 3 or sample.names.index("inner") > sample.frames.index(frames[3]) + 1


def link(output, suffix, *flags):
    sources = PROGRAMS / "embedded_python.c", ARCHIVES / f"libpython{DEBIAN.python}{suffix}"
    # Debian 13's archive lacks the code of its SHA-2 module, so that is left out.
    flags += ("-Wl,--defsym=PyInit__sha2=Py_Main",)
    subprocess.run(
        ["gcc", "-s", *flags, *sources, "-lexpat", "-lz", "-lm", "-o", output], check=True
    )
    assert b"_PyEval" not in subprocess.check_output(["readelf", "-sW", output])
    return output


@pytest.mark.parametrize(
    "build",
    [
        ".a -no-pie",
        pytest.param("-pic.a -pie -fuse-ld=lld", marks=pytest.mark.slow),
    ],
)
def test_a_stripped_host_has_python_frames(build, tmp_path):
    host = link(tmp_path / "host", *build.split())
    check_frames(record(tmp_path, "env", "PYTHONHOME=/usr", host, "-Sc", SCRIPT))


@pytest.mark.slow
def test_a_library_that_hides_its_interpreter_has_python_frames(tmp_path):
    flags = "-shared", "-fPIC", "-Wl,--exclude-libs,ALL"
    library, host = link(tmp_path / "libhost.so", "-pic.a", *flags), tmp_path / "host"
    subprocess.run(["gcc", library, "-o", host], check=True)
    check_frames(record(tmp_path, "env", "PYTHONHOME=/usr", host, "-Sc", SCRIPT))


@pytest.mark.parametrize("version", VERSIONS)
def test_what_is_found_without_symbols_agrees_with_them(version):
    program = python_program(version)
    libraries = program.parent.parent.glob(f"lib/libpython3.{minor_of(version)}*.so.1.0")
    for file in (program, *libraries):
        rows = subprocess.check_output(["nm", "-DP", "--defined-only", file], text=True)
        symbols = {row.split()[0]: row.split()[2:] for row in rows.splitlines()}
        places = [symbols["_PyRuntime"][0], *symbols["_PyEval_EvalFrameDefault"]]
        found = list(map(int, subprocess.check_output([TOOL, file]).split()))
        assert found == [minor_of(version), *(int(place, 16) for place in places)]


def without_symbols(version, directory, *replacements):
    """A copy of an interpreter, in which the names that profd looks for are misspelled."""
    program, copy = python_program(version), directory / "host"
    subprocess.run(["strip", program, "-o", copy], check=True)
    content = copy.read_bytes()
    for name in (b"_PyEval_EvalFrameDefault", b"_PyRuntime", b"Py_Version", b"Py_NewRef"):
        content = content.replace(b"\0" + name + b"\0", b"\0" + name.lower() + b"\0")
    for old, new in replacements:
        content = content.replace(old, new)
    copy.write_bytes(content)
    return ["env", f"PYTHONHOME={program.parent.parent}", copy, "-Sc", SCRIPT]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.10", "3.12", "3.13", "3.14"])
def test_other_versions_have_python_frames(version, tmp_path):
    check_frames(record(tmp_path, *without_symbols(version, tmp_path)))


@pytest.mark.parametrize("version", ["3.9", pytest.param("3.8", marks=pytest.mark.slow)])
def test_a_host_of_an_older_version_is_named_and_counted(version, tmp_path):
    old = b"\0PyEval_EvalFrameEx\0"
    command, path = without_symbols(version, tmp_path, (old, old.lower())), tmp_path / "out.pb.gz"
    messages = profd("record", "-F", 999, "-o", path, "--", *command).stderr
    assert messages.count(f"Python {version} ") == 1
    assert ("-rdynamic" in messages) == (version == "3.9")
    assert int(re.search(r"(\d+) lack frames", messages)[1]) >= 100


@pytest.mark.slow
def test_a_host_whose_version_is_not_found_is_named_and_counted(tmp_path):
    tag = f"cpython-{DEBIAN.python.replace('.', '')}\0".encode()
    command = without_symbols("debian", tmp_path, (tag, b"cpython-399\0"))
    command.insert(-2, "-B")
    messages = profd("record", "-F", 999, "-o", tmp_path / "out.pb.gz", "--", *command).stderr
    assert messages.count("a Python that does not tell its version") == 1
    assert "lack frames" in messages
