"""Source lines and inlined calls."""

import shutil

import pytest

from support.names import (
    PROGRAMS,
    Binary,
    compare_with_llvm,
    marked_line,
    move,
    names_at,
    run,
    split_debug,
    symbolize,
    system_libc,
)

CHAIN = ("innermost", "middle", "physical")


def described(binary, addresses):
    chains, _ = symbolize(binary.profile(addresses))
    return {tuple((frame.name, frame.file, frame.line) for frame in chain) for chain in chains}


def assert_equals_llvm(binary, count, symbols=None):
    result = compare_with_llvm(binary, binary.random_addresses(count), symbols)
    assert len(result["different"]) <= count // 1000, result["different"][:5]
    assert len(result["equal"]) > len(result["padding"])


@pytest.mark.parametrize(
    "build",
    [
        pytest.param("gcc -gdwarf-5", marks=pytest.mark.sanitized),
        "gcc -gdwarf-4",
        "gcc -gdwarf-3 -no-pie",
        "gcc -g -gdwarf64",
        "gcc -g -m32",
        "gcc -g -flto",
        pytest.param("gcc -g -gz=zlib", marks=pytest.mark.sanitized),
        "gcc -g -gz=zlib -m32",
        "gcc -g -gz=zlib-gnu",
        "gcc -g -Wl,--compress-debug-sections=zstd",
        "gcc -g -fuse-ld=mold",
        "clang -gdwarf-5 -ffunction-sections",
        "clang -gdwarf-4",
        "clang -g -flto=thin -fuse-ld=lld",
    ],
)
def test_inlined_calls_have_their_files_and_lines(compiled, build):
    compiler, *flags = build.split()
    program = Binary(compiled("inlined.c", *flags, compiler=compiler))
    source = str(PROGRAMS / "inlined.c")
    expected = tuple((name, source, marked_line("inlined.c", name)) for name in CHAIN)
    assert expected in described(program, program.addresses_of("physical"))


def test_names_level_has_only_physical_functions(compiled):
    program = Binary(compiled("inlined.c", "-gdwarf-5", compiler="gcc"))
    chains, _ = symbolize(program.profile(program.addresses_of("physical")), "--symbols", "names")
    assert {(f.name, f.file, f.line) for chain in chains for f in chain} == {("physical", "", 0)}


@pytest.mark.parametrize("build", ["g++ -g", "g++ -g -flto", "clang++ -g -fuse-ld=lld"])
def test_cxx_is_named_through_specifications_and_origins(compiled, build):
    compiler, *flags = build.split()
    program = Binary(
        compiled("shapes.cc", *flags, "-ffunction-sections", "-Wl,--gc-sections", compiler=compiler)
    )
    chains, _ = symbolize(program.profile(program.random_addresses(5000)))
    area, total = next(c for c in chains if len(c) == 2 and "area" in c[0].name)
    assert (total.name, total.line) == ("geometry::Plan::total", marked_line("shapes.cc", "total"))
    assert total.system_name.startswith("_ZNK8geometry4Plan5totalE")
    assert area.name == "geometry::Box<long>::area" or ("-flto" in flags and area.name == "area")
    assert (area.file, area.line) == (str(PROGRAMS / "shapes.cc"), marked_line("shapes.cc", "area"))
    assert area.line - 4 <= area.start_line < area.line

    discarded = range(marked_line("shapes.cc", "total") + 7, marked_line("shapes.cc", "total") + 13)
    frames = [frame for chain in chains for frame in chain if frame.file.endswith("shapes.cc")]
    assert not [frame for frame in frames if frame.line in discarded]


@pytest.mark.sanitized
def test_libc_equals_llvm():
    libc, debug = system_libc()
    assert_equals_llvm(libc, 10000, debug)


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=["default", "v0"])
def test_rust_equals_llvm(tmp_path, flags):
    run("rustc", "-g", "-Copt-level=1", *flags, "-o", tmp_path / "tally", PROGRAMS / "tally.rs")
    program = Binary(tmp_path / "tally")
    assert_equals_llvm(program, 3000)
    names = {name for chain in names_at(program, program.random_addresses(20000)) for name in chain}
    assert "tally::main" in names
    assert names & {"tally::Tally<K>::add", "<tally::Tally<alloc::string::String>>::add"}


@pytest.mark.sanitized
@pytest.mark.parametrize("section", [".debug_info", ".debug_line", ".debug_aranges"])
def test_unit_with_an_absurd_length_costs_at_most_lines(compiled, tmp_path, section):
    whole = Binary(compiled("stubs.c", "-g", "-shared", "-fPIC", str(PROGRAMS / "inlined.c")))
    damaged = Binary(shutil.copy(whole.path, tmp_path))
    damaged.patch(whole.sections[section].offset, "<I", 0xFFFFFF00)
    assert names_at(damaged, whole.addresses_of("caller")) == {("caller",)}
    assert CHAIN in names_at(damaged, whole.addresses_of("physical"))


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [(0, 77, "in an unknown way"), (8, 1 << 40, "more than 1 GiB"), (8, 1 << 20, "is damaged")],
)
def test_section_that_cannot_be_inflated_gets_one_notice(compiled, tmp_path, field, value, cause):
    whole = Binary(compiled("inlined.c", "-g", "-gz=zlib", compiler="gcc"))
    damaged = Binary(shutil.copy(whole.path, tmp_path))
    damaged.patch(whole.sections[".debug_info"].offset + field, "<Q", value)
    chains, messages = symbolize(damaged.profile(whole.addresses_of("physical")))
    assert {frame.name for chain in chains for frame in chain} == {"physical"}
    assert messages.count(cause) == 1


@pytest.mark.parametrize("has_binary", [True, False])
def test_assembly_without_a_size_is_named_only_as_far_as_it_goes(compiled, tmp_path, has_binary):
    source = tmp_path / "unsized.s"
    source.write_text(".globl unsized\n.type unsized, @function\nunsized:\nnop\nnop\nret\n")
    flags = ["-g", "-shared", "-fPIC", "-Wl,-z,noexecstack", "-fno-align-functions", str(source)]
    library = Binary(compiled("stubs.c", *flags))
    start = library.symbol("caller").address + library.symbol("caller").size
    debug = move(split_debug(library.path, tmp_path)[1], tmp_path / "store/debug")
    addresses = [start, start + 1, start + 2, start + 4]
    profile = library.profile(addresses, path=None if has_binary else "/nowhere/library")
    chains, _ = symbolize(profile, "--debug-dir", debug.parent)
    found = [[(frame.name, frame.line) for frame in chain] for chain in chains]
    after = [("_fini", 0)] if has_binary else []
    assert found == [[("unsized", 4)], [("unsized", 5)], [("unsized", 6)], after]
