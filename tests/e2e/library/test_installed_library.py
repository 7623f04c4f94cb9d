"""libprofd as its users get it: installed, then found by pkg-config or CMake."""

import os
import re

import pytest

from support.names import Binary, run
from support.profd import ROOT
from support.recording import record

EXAMPLE = ROOT / "examples/backtrace.c"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree that has been moved."""
    directory = tmp_path_factory.mktemp("library")
    run("cmake", "--install", ROOT / "build", "--component", "library", "--prefix", directory / "a")
    return (directory / "a").rename(directory / "moved")


def pkg_config(prefix, *flags, name="profd"):
    folder = next(prefix.rglob("pkgconfig"))
    return run("pkg-config", *flags, name, env=os.environ | {"PKG_CONFIG_PATH": folder}).split()


def check_example(program, prefix):
    libraries = next(prefix.rglob("libprofd.so")).parent
    output = run(program, env={"LD_LIBRARY_PATH": libraries})
    lines = EXAMPLE.read_text().splitlines()
    call = lines.index("    print_stack();") + 1
    assert re.match(rf"{program}\+0x\w+ {Binary(program).build_id}\n", output)
    assert f"    print_stack {EXAMPLE}:" in output
    assert f"    main {EXAMPLE}:{call}\n" in output


def test_example_links_with_the_shared_library(prefix, tmp_path):
    flags = pkg_config(prefix, "--cflags", "--libs")
    run("gcc", "-O2", "-g", *STRICT, EXAMPLE, *flags, "-o", tmp_path / "example")
    assert "[libprofd.so.0]" in run("readelf", "-d", tmp_path / "example")
    check_example(tmp_path / "example", prefix)


@pytest.mark.parametrize("is_packed", [False, True])
def test_lines_come_from_split_dwarf(prefix, tmp_path, is_packed):
    flags = ["-O2", "-gdwarf-4", "-gsplit-dwarf", *pkg_config(prefix, "--cflags", "--libs")]
    run("gcc", EXAMPLE, *flags, "-o", "example", cwd=tmp_path)
    (split,) = tmp_path.glob("*.dwo")
    if is_packed:
        run("dwp", "-o", tmp_path / "example.dwp", split)
        split.unlink()
    check_example(tmp_path / "example", prefix)


def test_example_links_wholly_statically(prefix, compiled, tmp_path):
    flags = pkg_config(prefix, "--static", "--cflags", "--libs")
    if run("pkg-config", "--modversion", "libelf").strip() == "0.192":
        flags.append(compiled("search_tree.c", "-c"))
    run("gcc", "-static", "-g", EXAMPLE, *flags, "-o", tmp_path / "example")
    check_example(tmp_path / "example", prefix)


def test_cmake_finds_both_libraries(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(example C)
        find_package(profd 0.1 REQUIRED)
        foreach(kind profd static)
            add_executable(with_${{kind}} {EXAMPLE})
            target_link_libraries(with_${{kind}} profd::${{kind}})
        endforeach()
        add_executable(spans {ROOT}/examples/spans.c)
        target_link_libraries(spans profd::context)
    """)
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE=Debug"]
    run("cmake", "-GNinja", *settings, ".", cwd=tmp_path)
    run("ninja", cwd=tmp_path)
    check_example(tmp_path / "with_profd", prefix)
    check_example(tmp_path / "with_static", prefix)
    assert "otel_thread_ctx_v1" in run("nm", "--dynamic", tmp_path / "spans")
    assert "libprofd" not in run("readelf", "-d", tmp_path / "with_static")


@pytest.mark.parametrize("language", [("gcc", "-xc", "-std=c99"), ("g++", "-xc++", "-std=c++11")])
def test_header_stands_alone(prefix, language):
    run(*language, *STRICT, "-fsyntax-only", *(prefix / "include/profd").glob("*.h"))


def test_a_stripped_program_sets_its_spans_without_a_library(prefix, tmp_path):
    flags = pkg_config(prefix, "--cflags", "--libs", name="profd-context")
    (tmp_path / "second.c").write_text("#include <profd/context.h>\n")
    sources = ROOT / "examples/spans.c", tmp_path / "second.c"
    run("gcc", "-O2", "-s", *STRICT, *sources, *flags, "-o", tmp_path / "spans")
    assert re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", tmp_path / "spans")) == [
        "libc.so.6"
    ]
    labels = [sample.labels for sample in record(tmp_path, tmp_path / "spans").samples]
    last = {each["service_name"] for each in labels if each.get("trace_id") == f"{10:032x}"}
    assert last == {"example"}


def test_only_the_headers_functions_are_exported_and_all_have_a_version(prefix):
    header = (prefix / "include/profd/profd.h").read_text()
    declared = set(re.findall(r"^PROFD_API [^(]*?(profd_\w+)\(", header, re.M))
    listing = ["nm", "--defined-only", "--extern-only", "--just-symbols"]
    assert set(run(*listing, next(prefix.rglob("libprofd.a"))).split()) == declared
    shared = set(run(*listing, "--dynamic", next(prefix.rglob("libprofd.so"))).split())
    assert shared - {"PROFD_0.1"} == {f"{name}@@PROFD_0.1" for name in declared}


def test_library_holds_no_logging_and_no_bpf(prefix):
    symbols = run("nm", "--just-symbols", next(prefix.rglob("libprofd.so"))).split()
    assert "symbolizer_lookup" in symbols
    assert not [name for name in symbols if re.match(r"log_|bpf_|stdout|exit@|printf@", name)]
