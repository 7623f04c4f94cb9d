"""Machine code is read as LLVM reads it, and probes avoid the places where they would do harm."""

import json
import re
import subprocess

import pytest

from support.profd import PROFD

DECODE = PROFD.parent / "tests/tools/decode"
MACHINES = {"x86_64": 62, "i386": 3, "aarch64": 183}
ADDRESS = 0x40000000  # where decode.c puts each instruction
KINDS = {
    "call": r"call[lq]?|bl|blr(a[ab]z?)?",
    "return": r"ret[lq]?|reta[ab]",
    "jump": r"jmp[lq]?|b|br|bra[ab]z?",
    "branch": r"j\w+|loop\w*|xbegin|bc?\.\w+|[ct]bn?z",
    "stop": r"ud[012f][lq]?|hlt|int3|brk",
}


def hard_sites(compiled, machine):
    flags = [f"--target={machine}-linux-gnu", "-nostdlib", "-shared", "-fuse-ld=lld"]
    flags += ["-march=armv8.3-a"] if machine == "aarch64" else []
    return compiled("hard_sites.S", *flags, compiler="clang")


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("machine", "functions"),
    [
        ("x86_64", "rounding trap other_trap recent with_data with_cold_part"),
        ("aarch64", "atomic signed_return signed_jump with_switch"),
    ],
)
def test_no_point_lies_where_it_would_harm_or_mislead(compiled, machine, functions):
    binary = hard_sites(compiled, machine)
    listing = subprocess.check_output(["llvm-nm", binary], text=True)
    labels = {name: hex(int(at, 16)) for at, _, name in map(str.split, listing.splitlines())}
    for function in functions.split():
        command = [PROFD, "probe", f"{binary}:{function}", "--json"]
        (site,) = json.loads(subprocess.check_output(command))
        assert site["entries"] == [labels[f"{function}_entry"]], function
        assert site["exits"] == [labels[f"{function}_exit"]], function
        assert not site["untimed_tail_call"], function


def end_of_libc(machine, directory):
    """The part with the string functions, which come in each kind of vector instructions."""
    libc = "/usr/lib32/libc.so.6" if machine == "i386" else "/lib/x86_64-linux-gnu/libc.so.6"
    # With its build ID, newer LLVMs would read the debug file, which has no code.
    subprocess.run(["objcopy", "-R", ".note.gnu.build-id", libc, directory / "libc"], check=True)
    listing = subprocess.check_output(["nm", "-Dn", "--defined-only", libc], text=True)
    starts = (int(at, 16) for at in re.findall(r"^(\w+) T ", listing, re.M))
    return [directory / "libc", f"--start-address={next(at for at in starts if at >= 0x130000)}"]


def disassembly(compiled, machine, directory):
    """{bytes: (kind, direct target)} for real code, as LLVM reads it."""
    if machine == "aarch64":
        flags = ["--target=aarch64-linux-gnu", "-nostdlib", "-fuse-ld=lld", "-Wl,-e,main"]
        flags += ["-march=armv8.5-a", "-mbranch-protection=standard"]
        files = [compiled("known_calls.c", *flags, compiler="clang"), hard_sites(compiled, machine)]
        arguments = [*files, "--mattr=+v8.5a"]
    else:
        arguments = end_of_libc(machine, directory)
    command = ["llvm-objdump", "-d", "-j", ".text", *arguments]
    rows = re.findall(
        r"^ +(\w+): ([0-9a-f ]+?) *\t(?:(?:rep|notrack|bnd)\s+)?([a-z][\w.]*)(.*)",
        subprocess.check_output(command, text=True),
        re.M,
    )
    kinds = {
        name: next((kind for kind, names in KINDS.items() if re.fullmatch(names, name)), "plain")
        for name in {row[2] for row in rows}
    }
    expected = {}
    for address, code, name, operands in rows:
        direct = kinds[name] != "plain" and re.search(r"\s0x(\w+)( <.*)?$", operands.split("# ")[0])
        target = (int(direct[1], 16) - int(address, 16) + ADDRESS) if direct else None
        kind = "indirect" if kinds[name] == "jump" and not direct else kinds[name]
        if name != "lock":  # LLVM lists this prefix as an instruction
            # Newer LLVMs print an arm64 instruction as one number, and not as its bytes.
            order = 1 if " " in code else -1
            expected[bytes.fromhex(code)[::order]] = (kind, target)
    return expected


@pytest.mark.parametrize("machine", MACHINES)
def test_real_code_has_the_sizes_and_branches_that_llvm_finds(compiled, machine, tmp_path):
    expected = disassembly(compiled, machine, tmp_path)
    lines = "".join(f"{code.hex()}\n" for code in expected)
    output = subprocess.check_output([DECODE, str(MACHINES[machine])], input=lines, text=True)
    wrong = {}
    for (code, (kind, target)), line in zip(expected.items(), output.splitlines(), strict=True):
        size, found_kind, found_target, *_ = line.replace("padding", "plain").split()
        if (int(size), found_kind) != (len(code), kind) or (
            target is not None and int(found_target, 16) != target
        ):
            wrong[code.hex()] = (line, kind, target)
    assert not wrong
    assert {kind for kind, _ in expected.values()} >= {"plain", "call", "return", "jump", "branch"}
