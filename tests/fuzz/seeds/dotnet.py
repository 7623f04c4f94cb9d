"""The first inputs for .NET: a made-up process around a real assembly, and its PDB."""

import itertools
import json
import struct
import tempfile
import zlib
from pathlib import Path

from support.dotnet import Dotnet

SOURCE = """namespace Shop; class Cart { class Line { static int Main() {
    try { return 1; }
    finally { }
} } }"""
# Where each structure lies.
(TEXT, MAP, FRAGMENT, SECTION, HEAP, NIBBLES, HEADER, UNWIND, BOUNDS, CHUNK, TYPE, MODULE) = [
    64,
    *range(256, 256 + 11 * 64, 64),
]
INFO, IMAGE_HEADER, ARRAY, BUCKETS, CODE, ASSEMBLY = 1024, 1088, 1152, 1216, 1408, 1536
X86_64_UNWIND = bytes.fromhex("01050200 0532 0150")
ARM64_UNWIND = bytes.fromhex("0c004010 06000000 e1d107e6c80387e4")


def process(assembly, version, is_arm64, is_image):
    memory = bytearray(ASSEMBLY) + assembly
    entry = [CODE, UNWIND] if is_arm64 else [CODE, CODE + 48, UNWIND]
    types = {"Module": {"Base": 8, "ReadyToRunInfo": 16}}
    descriptor = json.dumps({"version": 0, "baseline": "", "types": types}, separators=",:")
    parts = [102, HEADER + 36, 4 * len(entry), 105, ARRAY, 16, 106, CODE + 64, 16]
    bounds = "02 22 11" if version < 10 else "03 12 01 8c 04"
    for place, layout, *values in [
        (0, "Q4H16s", MAP, is_arm64, CODE + 2, CODE + 26, CODE + 70, b"@(#)Version %d." % version),
        (TEXT, "128s", descriptor.encode() * (version > 8)),
        *[(MAP + 8 * level, "Q", MAP + 8 * level + 8) for level in range(4)],
        (MAP + 32, "Q", FRAGMENT),
        (FRAGMENT, "4Q", 0, 0, ASSEMBLY, SECTION),
        (SECTION, "6Q", 0, ASSEMBLY, 0 if is_image else 3, 0, MODULE, HEAP),
        (HEAP, "6Q", 0, HEAP, 0, 0, 0, NIBBLES),
        (NIBBLES + CODE // 256 * 4, "I", 1 << 28 - CODE % 256 // 32 * 4),
        (HEADER, f"4Q{1 + len(entry)}I", BOUNDS, 0, 0, CHUNK + 24, 1, *entry),
        (UNWIND, "16s", ARM64_UNWIND if is_arm64 else X86_64_UNWIND),
        (BOUNDS, "16s", bytes.fromhex("00 07" + bounds)),
        (CHUNK, "3QH", TYPE, 0, 0, 2),
        (TYPE, "4Q", 0, 3 << (8 if version > 8 else 16), 0, MODULE),
        # It also stands for the structures through which version 8 leads to the image.
        (MODULE, "6Q", MODULE + 32, ASSEMBLY, INFO, 0, 0, MODULE - 96),
        (MODULE + 24, "Q", MODULE),
        (INFO, "6Q", 0, 0, IMAGE_HEADER, BUCKETS, 0, INFO),
        (IMAGE_HEADER, "4s2H11I", b"RTR", version + 6, 0, 0, 3, *parts),
        (ARRAY, "16s", bytes.fromhex("08 01 00 00 07" + bounds)),
        (BUCKETS, "Q", 2),
        (BUCKETS + 64, "5Q", CODE, 0, 0, 0, CHUNK // 2 + 12),
        (CODE - 8, "Q32s", HEADER, bytes.fromhex("55 4883ec20" + "90" * 21 + "415f 5d c3")),
    ]:
        struct.pack_into(f"<{layout}", memory, place, *values)
    return bytes(memory)


def dotnet():
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "cart.cs")
        source.write_text(SOURCE)
        assembly = Dotnet(10).build(source, Path(scratch), debug="embedded").read_bytes()
    yield zlib.decompressobj(-15).decompress(assembly.partition(b"MPDB")[2][4:])
    for version, is_arm64, is_image in itertools.product((8, 10), (0, 1), (0, 1)):
        yield process(assembly, version, is_arm64, is_image)
