"""A function without a symbol is named by where it begins."""

import re
from collections import defaultdict

import pytest

from support.names import Binary, record_program, run, split_debug
from support.pprof import decode_profile
from support.profd import profd

NO_CFI = "-fno-asynchronous-unwind-tables"
MUSL = "/usr/lib/x86_64-linux-musl/libc.so"
ZLIB_WORK = "import zlib; zlib.compress(open('/usr/bin/python3', 'rb').read(3_000_000), 9)"


def frames_at(binary, addresses, *flags):
    """The physical frame at each address."""
    profile = binary.profile(addresses)
    result = profd("symbolize", "/dev/stdin", "-o-", *flags, input=profile, text=False)
    samples = sorted(decode_profile(result.stdout).samples, key=lambda sample: sample.values)
    return [sample.frames[-1] for sample in samples]


def stand_in(binary, address):
    return f"{binary.path.name}+{address - binary.code_address + binary.code_offset:#x}"


def first_row(table):
    return re.search(r"\d%\s+(\S+)$", table, re.M)[1]


def assembled(compiled, directory, text):
    """A stripped library with this code, and the address of its exported function "first"."""
    source = directory / "code.s"
    source.write_text(f".globl first\n.type first, @function\n{text}")
    library = Binary(compiled("stubs.c", "-s", "-shared", "-fPIC", "-znoexecstack", str(source)))
    return library, int(re.search(r"(\w+) T first", run("nm", "-D", library.path))[1], 16)


@pytest.fixture(scope="module")
def recorded(compiled, tmp_path_factory):
    """The whole program, and the path of a recording of its stripped copy."""
    directory = tmp_path_factory.mktemp("recorded")
    whole = Binary(compiled("inlined.c", "-g"))
    stripped, debug = split_debug(whole.path, directory, link=False)
    debug.unlink()
    record_program(directory, stripped.path, 300)
    return whole, directory / "profile"


@pytest.mark.parametrize("level", [pytest.param("full", marks=pytest.mark.slow), "names"])
@pytest.mark.parametrize(
    "flags", ["", "-no-pie -m32", "-static -fuse-ld=lld", NO_CFI, f"{NO_CFI} -m32", f"{NO_CFI} -O0"]
)
def test_every_address_of_a_function_has_its_start(compiled, tmp_path, flags, level):
    whole = Binary(compiled("inlined.c", *flags.split()))
    stripped, _ = split_debug(whole.path, tmp_path, link=False)
    for function in ("physical", "neighbour", "main"):
        addresses = whole.addresses_of(function)
        frames = frames_at(stripped, addresses, "--symbols", level)
        assert {frame.stand_in for frame in frames} == {stand_in(stripped, addresses[0])}
        assert len({frame.address for frame in frames}) == len(addresses)


def test_report_and_pprof_show_one_row(recorded):
    whole, profile = recorded
    row = stand_in(whole, whole.symbol("physical").address)
    assert first_row(profd("report", profile).stdout) == row
    assert first_row(run("go", "tool", "pprof", "-top", profile)) == row


def test_recording_is_named_later(recorded, tmp_path):
    whole, profile = recorded
    profd("report", profile, profile, "-o", tmp_path / "merged.pb.gz")
    flags = ["--debug-dir", whole.path.parent, "-o", tmp_path / "named"]
    profd("symbolize", tmp_path / "merged.pb.gz", *flags)
    assert (
        "main;physical;middle;innermost" in profd("report", tmp_path / "named", "-ffolded").stdout
    )
    by_pprof = run("go", "tool", "pprof", "-top", "-symbolize=force", whole.path, profile)
    assert first_row(by_pprof) == "physical"


def test_time_in_zlib_falls_to_the_functions_that_readelf_lists(tmp_path):
    profile, summary = record_program(tmp_path, "/usr/bin/python3", "-Ic", ZLIB_WORK)
    offsets = defaultdict(set)
    for frame in (sample.frames[0] for sample in profile.samples):
        if frame.mapping and "/libz.so" in frame.mapping.file and frame.stand_in:
            library = frame.mapping.file
            offsets[frame.stand_in].add(frame.offset)
    zlib = Binary(library)
    bias = zlib.code_address - zlib.code_offset
    functions = {
        stand_in(zlib, int(start, 16)): range(int(start, 16) - bias, int(end, 16) - bias)
        for start, end in re.findall(r"pc=(\w+)\.\.(\w+)", run("readelf", "-wNf", library))
    }
    assert all(offset in functions[name] for name in offsets for offset in offsets[name])
    assert len(offsets[first_row(summary)]) > 1


def test_symbol_without_a_size_names_no_more_than_its_function(compiled, tmp_path):
    code = """
        .globl second
        .type second, @function
        first: .cfi_startproc; nop; nop
        second: nop; ret; .cfi_endproc
        .cfi_startproc; nop; ret; .cfi_endproc
    """
    library, start = assembled(compiled, tmp_path, code)
    names = [frame.name or frame.stand_in for frame in frames_at(library, range(start, start + 6))]
    assert names == ["first"] * 2 + ["second"] * 2 + [stand_in(library, start + 4)] * 2


@pytest.mark.sanitized
def test_symbol_without_a_size_names_only_what_flows_from_it(compiled, tmp_path):
    # Nothing shows that the endless loop is another function.
    code = "first: jz 1f; ret; 1: nop; ret; 2: inc %eax; jmp 2b\n"
    library, start = assembled(compiled, tmp_path, code)
    names = [frame.name for frame in frames_at(library, range(start, start + 9))]
    assert names == ["first"] * 5 + [""] * 4


@pytest.mark.sanitized
def test_long_function_without_cfi_is_one_row_whatever_is_asked_first(compiled, tmp_path):
    code = "first: call 1f; ret; 1: push %rbx; .rept 50000; inc %eax; .endr; pop %rbx; ret\n"
    library, first = assembled(compiled, tmp_path, code)
    start = first + 6
    for addresses in (range(start, start + 100_000, 999), [start + 99_999]):
        assert {f.stand_in for f in frames_at(library, addresses)} == {stand_in(library, start)}


@pytest.mark.parametrize("level", ["full", "names"])
def test_musls_functions_in_assembly_are_named(level):
    listing = run("objdump", "-dw", "--no-show-raw-insn", MUSL)
    for name in ("memcpy", "memset", "memmove"):
        assert re.search(rf" 0 FUNC .* {name}$", run("readelf", "-W", "--dyn-syms", MUSL), re.M)
        body = listing.partition(f" <{name}@@Base>:\n")[2] or listing.partition(f" <{name}>:\n")[2]
        lines = re.findall(r"^ +(\w+):\t(\w+)", body.partition("\n\n")[0], re.M)
        first_return = next(int(address, 16) for address, what in lines if what == "ret")
        frames = frames_at(
            Binary(MUSL), range(int(lines[0][0], 16), first_return + 1), "--symbols", level
        )
        assert {frame.name for frame in frames} == {name}


def test_stripped_musl_program_has_a_row_for_each_function(compiled, tmp_path):
    whole = Binary(
        compiled("inlined.c", "-static", "-uqsort", "-uprintf", "-ustrtod", compiler="musl-gcc")
    )
    stripped, _ = split_debug(whole.path, tmp_path, link=False)
    sized = re.findall(r"^(\w+) (\w+) [tTW] ", run("nm", "-S", whole.path), re.M)
    starts = {
        address: int(start, 16)
        for start, size in sized
        for address in range(int(start, 16), int(start, 16) + int(size, 16), 7)
    }
    assert len(starts) > 3000
    frames = frames_at(stripped, starts)
    right = [
        f.stand_in == stand_in(stripped, s) for f, s in zip(frames, starts.values(), strict=True)
    ]
    assert sum(right) > 0.95 * len(right)
