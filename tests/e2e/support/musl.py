"""Work for programs that their makers build both for musl and for glibc."""

import subprocess
from pathlib import Path

from support.conda import wheel
from support.profd import ROOT

PLATFORMS = {
    "musl": ["musllinux_1_2_x86_64", "musllinux_1_1_x86_64"],
    "glibc": ["manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux2014_x86_64"],
}
WHEELS = {
    "ruff": ("ruff==0.17.8", "bin/ruff"),
    "ninja": ("ninja==1.13.2", "bin/ninja"),
    "cmake": ("cmake==3.31.6", "cmake/data/bin/cmake"),
    "clang-format": ("clang-format==17.0.6", "clang_format/data/bin/clang-format"),
}
TWINS = [*WHEELS, "libc_tour"]

CMAKE_SCRIPT = """
foreach(i RANGE {rounds})
    string(REGEX REPLACE "([0-9])" "<\\\\1>" text "item ${{i}}")
    math(EXPR square "${{i}} * ${{i}}")
    file(READ /proc/self/stat status)
endforeach()
"""


def twin_program(name, libc, directory):
    if name in WHEELS:
        requirement, path = WHEELS[name]
        return wheel(requirement, *PLATFORMS[libc]) / path
    program = Path(directory, f"{name}-{libc}")
    source = ROOT / f"tests/e2e/programs/record/{name}.c"
    compiler = "musl-gcc" if libc == "musl" else "gcc"
    subprocess.run([compiler, "-O2", source, "-o", program, "-lm"], check=True)
    return program


def _arguments(name, directory, seconds):
    path = Path(directory, f"{name}.input")
    if name == "ruff":
        functions = (
            f"def f{i}(a,b):\n  return [x+{i} for x in a if x in b]\n" for i in range(20000)
        )
        path.write_text("".join(functions) * round(3 * seconds))
        return ["check", "--no-cache", "--isolated", "--silent", "--exit-zero", path]
    if name == "ninja":
        edges = (f"build out/{i}.o: cc\n  flag = {i}\n" for i in range(int(100000 * seconds)))
        path.write_text("rule cc\n  command = cc $flag -o $out\n" + "".join(edges))
        return ["-C", directory, "-f", path, "-n", "--quiet"]
    if name == "cmake":
        path.write_text(CMAKE_SCRIPT.format(rounds=int(40000 * seconds)))
        return ["-P", path]
    if name == "clang-format":
        source = 'int f(int a,int b){for(int i=0;i<a;i++){b+=g(i,"text")*2;}return b;}\n'
        path.write_text(source * int(6000 * seconds))
        return ["--style=LLVM", "--dry-run", "--ferror-limit=1", path]
    return [int(8000 * seconds)]


def twin_command(name, libc, directory, seconds):
    """It takes very roughly that much CPU time."""
    command = [twin_program(name, libc, directory), *_arguments(name, directory, seconds)]
    return list(map(str, command))
