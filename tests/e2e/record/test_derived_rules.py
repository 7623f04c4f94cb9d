"""Code without unwind tables has whole stacks, and no wrong frame."""

import platform
import subprocess

import pytest

from support.conda import wheel
from support.daemon import Daemon, Host
from support.derived import assert_derived_rules_are_the_compilers
from support.musl import TWINS, twin_command, twin_program
from support.profd import PROFD
from support.recording import record, samples_in

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86 code")

LIBRARIES = "/usr/lib/x86_64-linux-gnu"
NO_TABLES = "-fno-asynchronous-unwind-tables"
MULTIPLY = """
import time, numpy
def multiply(a):
    while time.process_time() < 1:
        a @ a
multiply(numpy.ones((400, 400)))
"""


@pytest.mark.parametrize(
    "file",
    [
        f"{LIBRARIES}/libc.so.6",
        f"{LIBRARIES}/libstdc++.so.6",
        f"{LIBRARIES}/libsqlite3.so.0",
        "/usr/bin/python3",
        "/usr/bin/rg",
        "/usr/lib32/libm.so.6",
    ],
)
def test_derived_rules_are_the_compilers(file):
    assert_derived_rules_are_the_compilers(file, "x86_64")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in ("ruff", "ninja")))
        for name in TWINS
    ],
)
def test_musl_programs_have_whole_stacks_from_the_first_sample(tmp_path, name):
    command = twin_command(name, "musl", tmp_path, 1)
    profile = record(tmp_path, *command, symbols="none", frequency=1999)
    assert profile.total() > 400
    assert profile.share(lambda sample: sample.truncated) <= 0.01


@pytest.mark.sanitized
@pytest.mark.parametrize("flags", [[], pytest.param(["-static"], marks=pytest.mark.slow)])
def test_time_in_musl_is_billed_to_its_caller(compiled, tmp_path, flags):
    program = compiled("record/libc_tour.c", NO_TABLES, *flags, compiler="musl-gcc")
    profile = record(tmp_path, program, 4000, frequency=4999)
    for sample in samples_in(profile, "regexec"):
        assert sample.names[sample.names.index("regexec") + 1] in ("work_on_text", "main")
        assert not sample.truncated


@pytest.mark.slow
def test_the_daemon_bills_it_so_too(compiled, tmp_path):
    program = compiled("record/libc_tour.c", NO_TABLES, compiler="musl-gcc")
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=999)
        host.run(program, 12000)
        daemon.stop()
        samples = daemon.samples("regexec")
    assert sum(sample.values[0] for sample in samples) >= 20
    assert all("main" in sample.names and not sample.truncated for sample in samples)


@pytest.mark.parametrize("kernels", ["Nehalem", pytest.param("Haswell", marks=pytest.mark.slow)])
def test_openblas_stands_on_the_python_that_called_it(tmp_path, kernels):
    settings = [f"PYTHONPATH={wheel('numpy==2.4.6')}", f"OPENBLAS_CORETYPE={kernels}"]
    command = ["env", *settings, "OPENBLAS_NUM_THREADS=1", "/usr/bin/python3", "-c", MULTIPLY]
    profile = record(tmp_path, *command)
    for sample in samples_in(profile, f"dgemm_kernel_{kernels.upper()}", at_least=100):
        assert "multiply" in sample.names and not sample.truncated


def assert_true_at_each_step(steps, *command):
    tool = PROFD.parent / "tests/tools/single_step"
    done = subprocess.run([tool, str(steps), *command], capture_output=True, text=True, check=True)
    *places, total = done.stdout.splitlines()
    counts = {name: int(n) for name, n in (word.split("=") for word in total.split()[1:])}
    assert counts["wrong"] == 0, places[:20]
    assert counts["whole"] >= 1000 and counts["cut"] <= 0.005 * counts["whole"], places[:20]
    print(total)


@pytest.mark.parametrize("steps", [60000, pytest.param(1000000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "build", ["musl", "i386", pytest.param("musl-static", marks=pytest.mark.slow)]
)
def test_each_instruction_has_the_callers_of_a_shadow_stack(compiled, tmp_path, build, steps):
    flags = {"musl": [], "musl-static": ["-static"], "i386": ["-m32", "-static", "-lm"]}[build]
    compiler = "gcc" if build == "i386" else "musl-gcc"
    program = compiled("record/libc_tour.c", NO_TABLES, *flags, compiler=compiler)
    bare = tmp_path / "bare"
    removal = ["-R", ".eh_frame"] if build == "i386" else []
    subprocess.run(["objcopy", "--strip-all", *removal, program, bare], check=True)
    assert_true_at_each_step(steps, bare, "1")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ninja", "ruff"])
def test_each_instruction_of_real_musl_programs_has_its_callers(tmp_path, name):
    assert_true_at_each_step(3000000, twin_program(name, "musl", tmp_path), "--version")
