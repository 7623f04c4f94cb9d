"""DWARF in .dwo and .dwp files."""

import os
import shutil

import pytest

from support.names import (
    PROGRAMS,
    Binary,
    compare_with_llvm,
    move,
    names_at,
    record_program,
    run,
    split_debug,
    symbolize,
    user_names,
)
from support.profd import ROOT

CHAIN = ("innermost", "middle", "physical")
TWO_UNITS = (ROOT / "tests/fuzz/seeds/program.c", "inlined.c")
MISSING = "needs a .dwo or .dwp file"


def build(directory, command="gcc -g -gsplit-dwarf", sources=("inlined.c",), packer=None):
    """Compiles each source in DIRECTORY/objects, and links them into DIRECTORY/program."""
    (directory / "objects").mkdir(parents=True)
    compiler, *flags = command.split()
    flags = ["-O2", "-idirafter/usr/include/x86_64-linux-gnu", *flags]
    objects = [f"objects/{index}.o" for index in range(len(sources))]
    for source, output in zip(sources, objects, strict=True):
        run(compiler, *flags, "-c", PROGRAMS / source, "-o", output, cwd=directory)
    flags += ["-Wl,--defsym=first_import=main,--defsym=second_import=main"]
    run(compiler, *flags, *objects, "-o", "program", cwd=directory)
    if packer:
        run(packer, "-e", "program", "-o", "program.dwp", cwd=directory)
        shutil.rmtree(directory / "objects")
    return Binary(directory / "program")


def described(program, addresses):
    chains, messages = symbolize(program.profile(addresses))
    assert MISSING not in messages
    return [[(f.name, f.file, f.line, f.start_line) for f in chain] for chain in chains]


@pytest.mark.parametrize(
    ("command", "packer"),
    [
        pytest.param("gcc -gdwarf-5", None, marks=pytest.mark.sanitized),
        ("gcc -gdwarf-5 -gdwarf64 -gz=zlib", None),
        ("gcc -gdwarf-5 -fdebug-types-section", None),
        ("gcc -gdwarf-4 -m32 -ffunction-sections", None),
        pytest.param("gcc -gdwarf-4", "dwp", marks=pytest.mark.sanitized),
        ("clang -gdwarf-4", "llvm-dwp"),
        ("clang -gdwarf-4 -fsplit-dwarf-inlining -ffunction-sections", None),
        pytest.param("clang -gdwarf-5", "llvm-dwp", marks=pytest.mark.sanitized),
        ("clang -gdwarf-5 -ffunction-sections", None),
        pytest.param("g++ -gdwarf-5", None, marks=pytest.mark.slow),
        pytest.param("g++ -gdwarf-4 -fdebug-types-section", "dwp", marks=pytest.mark.slow),
        pytest.param("clang++ -gdwarf-5 -fdebug-types-section", "llvm-dwp", marks=pytest.mark.slow),
    ],
)
def test_every_address_reads_as_in_a_build_that_is_not_split(tmp_path, command, packer):
    sources = ("shapes.cc",) if "++" in command else TWO_UNITS
    whole = build(tmp_path / "whole", command, sources)
    split = build(tmp_path / "split", f"{command} -gsplit-dwarf", sources, packer)
    addresses = whole.random_addresses(5000)
    expected = described(whole, addresses)
    assert max(map(len, expected)) >= len(CHAIN)
    assert described(split, addresses) == expected


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["packed", "unpacked"])
def test_rust_equals_llvm(tmp_path, kind):
    flags = ["-g", "-Copt-level=1", f"-Csplit-debuginfo={kind}"]
    if int(run("rustc", "-V").split(".")[1]) < 65:
        flags.append("-Zunstable-options")
    environment = os.environ | {"RUSTC_BOOTSTRAP": "1"}
    run("rustc", *flags, "-o", "tally", PROGRAMS / "tally.rs", cwd=tmp_path, env=environment)
    program = Binary(tmp_path / "tally")
    assert list(tmp_path.glob("*.dwp" if kind == "packed" else "*.dwo"))
    result = compare_with_llvm(program, program.random_addresses(5000))
    assert len(result["different"]) <= 5, result["different"][:5]
    own = [chain for _, chain, _ in result["equal"] if chain and "tally.rs" in chain[-1][1]]
    assert max(map(len, own)) > 2


@pytest.mark.parametrize("packer", [None, "llvm-dwp"])
@pytest.mark.parametrize("place", ["bin", "debug"])
def test_files_are_found_after_the_build_folder_has_gone(tmp_path, packer, place):
    built = build(tmp_path / "build", "clang -g -gsplit-dwarf", packer=packer)
    addresses = built.addresses_of("physical")
    program, _ = split_debug(built.path, tmp_path / "bin")
    name = "program.dwp" if packer else "objects/0.dwo"
    move(tmp_path / "build" / name, tmp_path / place / name)
    shutil.rmtree(tmp_path / "build")
    flags = ["--debug-dir", tmp_path / place] * (place == "debug")
    assert CHAIN in names_at(program, addresses, *flags)


@pytest.mark.parametrize("packer", [None, "llvm-dwp"])
def test_file_of_another_build_is_refused_with_one_notice(tmp_path, packer):
    program = build(tmp_path / "old", "clang -g -gsplit-dwarf", packer=packer)
    build(tmp_path / "new", "clang -g -gsplit-dwarf -Dmiddle=other", packer=packer)
    name = "program.dwp" if packer else "objects/0.dwo"
    move(tmp_path / "new" / name, tmp_path / "old" / name)
    chains, messages = symbolize(program.profile(program.addresses_of("physical")))
    assert {(f.name, f.line) for chain in chains for f in chain} == {("physical", 0)}
    assert messages.count(MISSING) == 1


@pytest.mark.parametrize("version", [4, 5])
def test_inlined_calls_that_stay_in_the_binary_need_no_file(tmp_path, version):
    command = f"clang -gdwarf-{version} -gsplit-dwarf -fsplit-dwarf-inlining"
    program = build(tmp_path, command, TWO_UNITS)
    addresses = program.random_addresses(5000)
    expected = [[frame[:3] for frame in chain] for chain in described(program, addresses)]
    shutil.rmtree(tmp_path / "objects")
    assert [[frame[:3] for frame in chain] for chain in described(program, addresses)] == expected


def test_owner_of_a_binary_gets_no_file_that_they_cannot_read(tmp_path):
    program = build(tmp_path)
    addresses, secret = program.addresses_of("physical"), tmp_path / "objects/0.dwo"
    os.chown(program.path, 12345, 12345)
    secret.chmod(0o600)
    assert names_at(program, addresses) == {("physical",)}
    os.chown(secret, 12345, 12345)
    assert CHAIN in names_at(program, addresses)


def test_path_in_a_binary_does_not_lead_out_of_a_debug_dir(tmp_path):
    for folder in ("build", "debug"):
        (tmp_path / folder).mkdir()
    source = PROGRAMS / "inlined.c"
    run("gcc", "-O2", "-g", "-gsplit-dwarf", "-c", source, "-o../secret.o", cwd=tmp_path / "build")
    run("gcc", "secret.o", "-o", "build/program", cwd=tmp_path)
    program = Binary(tmp_path / "build/program")
    addresses, flags = program.addresses_of("physical"), ["--debug-dir", tmp_path / "debug"]
    assert CHAIN in names_at(program, addresses, *flags)
    os.chown(program.path, 12345, 12345)
    (tmp_path / "secret.dwo").chmod(0o600)
    assert names_at(program, addresses, *flags) == {("physical",)}


def test_hundreds_of_missing_files_leave_the_others_their_lines(tmp_path):
    count = 600
    (tmp_path / "unit.c").write_text("static __attribute__((used)) int unit(void) { return 1; }")
    run("gcc", "-g", "-gsplit-dwarf", "-c", "unit.c", cwd=tmp_path)
    (tmp_path / "unit.dwo").unlink()
    flags = ["-O2", "-g", "-gsplit-dwarf", "-o", "program"]
    run("gcc", *flags, *["unit.o"] * count, PROGRAMS / "inlined.c", cwd=tmp_path)
    program = Binary(tmp_path / "program")
    symbols = [line.split() for line in run("nm", program.path).splitlines()]
    units = [int(symbol[0], 16) for symbol in symbols if symbol[-1] == "unit"]
    assert len(units) == count
    assert {CHAIN, ("unit",)} <= names_at(program, [*units, *program.addresses_of("physical")])


def test_recorded_container_has_its_own_files(tmp_path):
    command = f"gcc -g -gsplit-dwarf -static -fdebug-prefix-map={tmp_path}/root="
    program = build(tmp_path / "root/build", command)
    move(program.path, tmp_path / "root/bin/program")
    profile, _ = record_program(tmp_path, "chroot", tmp_path / "root", "/bin/program", 300)
    assert any(tuple(user_names(sample)[:3]) == CHAIN for sample in profile.samples)
