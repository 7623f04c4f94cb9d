"""A function without a symbol is named by where it begins."""

import re
from collections import defaultdict

import pytest

from support.names import Binary, record_program, run, split_debug
from support.pprof import decode_profile
from support.profd import profd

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


@pytest.fixture(scope="module")
def recorded(compiled, tmp_path_factory):
    """The whole program, and the path of a recording of its stripped copy."""
    directory = tmp_path_factory.mktemp("recorded")
    whole = Binary(compiled("inlined.c", "-g"))
    stripped, debug = split_debug(whole.path, directory, link=False)
    debug.unlink()
    record_program(directory, stripped.path, 300)
    return whole, directory / "profile"


@pytest.mark.parametrize("level", ["full", "names"])
@pytest.mark.parametrize("flags", ["", "-no-pie -m32", "-static -fuse-ld=lld"])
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
    source = tmp_path / "unsized.s"
    source.write_text("""
        .globl first, second
        .type first, @function
        .type second, @function
        first: .cfi_startproc; nop; nop
        second: nop; ret; .cfi_endproc
        .cfi_startproc; nop; ret; .cfi_endproc
    """)
    library = Binary(compiled("stubs.c", "-s", "-shared", "-fPIC", "-znoexecstack", str(source)))
    start = int(re.search(r"(\w+) T first", run("nm", "-D", library.path))[1], 16)
    names = [frame.name or frame.stand_in for frame in frames_at(library, range(start, start + 6))]
    assert names == ["first"] * 2 + ["second"] * 2 + [stand_in(library, start + 4)] * 2
