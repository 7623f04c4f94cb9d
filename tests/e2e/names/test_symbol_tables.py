"""Names from .symtab, .dynsym and the PLT."""

import re
import shutil

import pytest

from support.names import Binary, names_at, run, symbolize, system_libc


@pytest.mark.sanitized
def test_function_without_a_symbol_does_not_borrow_a_name(compiled, tmp_path):
    whole = Binary(compiled("inlined.c", "-fno-reorder-functions"))
    run("objcopy", "--strip-symbol=physical", whole.path, tmp_path / "partial")
    partial = Binary(tmp_path / "partial")
    assert names_at(partial, whole.addresses_of("physical")) == {()}
    assert names_at(partial, whole.addresses_of("neighbour")) == {("neighbour",)}


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_dynamic_symbols_need_no_section_headers(compiled, tmp_path, style):
    whole = Binary(compiled("inlined.c", "-rdynamic", f"-Wl,--hash-style={style}"))
    bare = Binary(shutil.copy(whole.path, tmp_path))
    bare.patch(0x28, "<Q", 0)  # e_shoff
    bare.patch(0x3C, "<HH", 0, 0)  # e_shnum, e_shstrndx
    for name in ("neighbour", "main"):
        assert names_at(bare, whole.addresses_of(name)) == {(name,)}
    assert names_at(bare, whole.addresses_of("physical")) == {()}


def test_the_public_alias_wins():
    libc, debug = system_libc()
    table = run("nm", debug)
    wanted = ["malloc", "free", "write", "pthread_mutex_lock", "_int_malloc"]
    addresses = [int(re.search(rf"^(\w+) . {n}(@.*)?$", table, re.M)[1], 16) + 1 for n in wanted]
    chains, _ = symbolize(libc.profile(addresses), "--symbols", "names")
    assert [frame.name for (frame,) in chains] == wanted


def stubs_called(binary, function):
    """The targets of a function's calls, in order."""
    listing = run("llvm-objdump", "-d", f"--disassemble-symbols={function}", binary.path)
    calls = re.findall(r"\t(?:call\w?|bl|jmp\w?)\s+0x(\w+)", listing)
    stubs = [section for name, section in binary.sections.items() if "plt" in name]
    return [
        address
        for address in (int(call, 16) for call in calls)
        if any(0 <= address - section.address < section.size for section in stubs)
    ]


@pytest.mark.parametrize(
    "flags",
    [
        "-fuse-ld=bfd",
        "-fuse-ld=bfd -fcf-protection -Wl,-z,ibtplt,-z,now",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fuse-ld=lld -fcf-protection -Wl,-z,force-ibt",
        "-fuse-ld=mold",
        "-m32 -fuse-ld=bfd",
        "-m32 -fuse-ld=bfd -fcf-protection -Wl,-z,ibtplt,-z,now",
        "-m32 -fuse-ld=lld",
        "-m32 -fuse-ld=mold",
        "--target=aarch64-linux-gnu -fuse-ld=lld",
        "--target=aarch64-linux-gnu -fuse-ld=lld -mbranch-protection=standard -Wl,-z,pac-plt",
    ],
)
def test_stubs_are_named_after_their_targets(compiled, flags):
    flags = ["-shared", "-fPIC", "-nostdlib", *flags.split()]
    library = Binary(compiled("stubs.c", *flags, compiler="clang"))
    stubs = stubs_called(library, "caller")
    chains, _ = symbolize(library.profile(stub + inside for stub in stubs for inside in (0, 4)))
    expected = [f"{nth}_import@plt" for nth in ("first", "second", "third") for _ in range(2)]
    assert [frame.name for chain in chains for frame in chain] == expected


@pytest.mark.parametrize("flags", ["-static", "-no-pie -fno-pie -m32"])
def test_stubs_of_fixed_programs_and_indirect_functions(compiled, flags):
    program = Binary(compiled("inlined.c", *flags.split()))
    caller = "strdup" if "-static" in flags else "neighbour"
    assert ("strlen@plt",) in names_at(program, stubs_called(program, f"{caller},__{caller}"))


@pytest.mark.sanitized
def test_absurd_notes_and_sections_leave_the_rest_in_use(compiled, tmp_path):
    whole = Binary(compiled("inlined.c", "-g", "-rdynamic"))
    damaged = Binary(shutil.copy(whole.path, tmp_path))
    damaged.patch(whole.sections[".note.ABI-tag"].offset, "<II", 0xFFFFFFF0, 0xFFFFFFF0)
    for name in (".comment", ".plt", ".debug_loclists"):
        damaged.patch(whole.sections[name].header + 32, "<Q", 1 << 60)  # sh_size
    chains = names_at(damaged, whole.addresses_of("physical"))
    assert ("innermost", "middle", "physical") in chains

    for name in (".symtab", ".debug_info"):
        damaged.patch(whole.sections[name].header + 32, "<Q", 1 << 60)
    assert names_at(damaged, whole.addresses_of("neighbour")) == {("neighbour",)}
