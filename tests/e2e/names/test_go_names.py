"""Go names, lines and inlined calls, against what the Go runtime says of itself."""

import re
import subprocess

import pytest

from support.names import (
    GO_TOOLCHAINS,
    PROGRAMS,
    Binary,
    go_build,
    go_differences,
    go_program,
    names_at,
    run,
    symbolize,
)

FRAMES, CGO = PROGRAMS / "go_frames.go", PROGRAMS / "go_cgo.go"
STRIP = "-ldflags=-s -w"


def assert_equals_runtime(program, count=10000):
    total, differences = go_differences(program, count=count)
    assert total == count
    assert not differences, (len(differences), differences[:3])


@pytest.mark.sanitized
def test_stripped_program(tmp_path):
    assert_equals_runtime(go_build([FRAMES], tmp_path / "frames", STRIP))


def test_stripped_position_independent_program_with_cgo(tmp_path):
    flags = ["-buildmode=pie", "-ldflags=-linkmode=external -extldflags=-fuse-ld=lld"]
    whole = Binary(go_build([FRAMES, CGO], tmp_path / "whole", *flags, CGO_ENABLED="1"))
    run("strip", "-o", tmp_path / "frames", whole.path)
    assert_equals_runtime(tmp_path / "frames", 3000)
    in_c = whole.addresses_of("written_in_c")
    assert names_at(whole, in_c) == {("written_in_c",)}
    # Some versions of Go export it, and then stripping leaves its name.
    exported = "written_in_c" in subprocess.check_output(["nm", "-D", whole.path], text=True)
    assert names_at(Binary(tmp_path / "frames"), in_c) == {("written_in_c",) if exported else ()}


@pytest.mark.slow
@pytest.mark.parametrize("go", GO_TOOLCHAINS)
@pytest.mark.parametrize("kind", ["exe", "pie", "cgo", "cgo pie", "386"])
def test_each_toolchain_and_kind(tmp_path, go, kind):
    sources = [FRAMES, CGO] if "cgo" in kind else [FRAMES]
    flags = [STRIP, *["-buildmode=pie"] * ("pie" in kind)]
    settings = {"CGO_ENABLED": str(int("cgo" in kind))}
    if kind == "386":
        settings["GOARCH"] = "386"
    assert_equals_runtime(go_build(sources, tmp_path / "frames", *flags, go=go, **settings))


@pytest.mark.slow
@pytest.mark.parametrize("go", GO_TOOLCHAINS)
@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_innermost_lines_equal_go_tool_addr2line(tmp_path, go, architecture):
    program = Binary(go_build([FRAMES], tmp_path / "frames", go=go, GOARCH=architecture))
    addresses = [address & ~3 for address in program.random_addresses(10000)]
    request = "".join(f"{address:#x}\n" for address in addresses)
    answer = run(go_program(go), "tool", "addr2line", program.path, input=request)
    answers = re.findall(r"(.*)\n(.*):(-?\d+)\n", answer)
    chains, _ = symbolize(program.profile(addresses))
    for chain, (name, file, line) in zip(chains, answers, strict=True):
        # The linker's markers, such as go:textfipsstart, are no code.
        if int(line) > 0 and not name.startswith("go:"):
            assert chain, name
            assert (chain[-1].name, chain[0].file, chain[0].line) == (name, file, int(line))
