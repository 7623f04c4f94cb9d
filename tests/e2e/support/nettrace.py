"""Reads the samples of .NET's own profiler from an EventPipe file of format 4."""

import bisect
import io
import re
import struct
from pathlib import Path

SAMPLE = ("Microsoft-DotNETCore-SampleProfiler", 0)
METHOD = ("Microsoft-Windows-DotNETRuntimeRundown", 144)
BLOCK = re.compile(rb"\x05\x05\x01.{12}(Metadata|Stack|Event|SP)Block\x06", re.DOTALL)


def _number(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | _number(stream) << 7


def _text(stream: io.BytesIO) -> str:
    return b"".join(iter(lambda: stream.read(2), b"\0\0")).decode("utf-16-le")


def _events(block: bytes):
    """Yields each event's kind, stack and payload. A header has only what has changed."""
    stream = io.BytesIO(block[struct.unpack_from("<H", block)[0] :])
    kind = stack = size = 0
    while first := stream.read(1):
        flags = first[0]
        kind = _number(stream) if flags & 1 else kind
        for _ in range(3 * bool(flags & 2) + bool(flags & 4)):
            _number(stream)
        stack = _number(stream) if flags & 8 else stack
        _number(stream)
        stream.read(16 * (bool(flags & 16) + bool(flags & 32)))
        size = _number(stream) if flags & 128 else size
        yield kind, stack, io.BytesIO(stream.read(size))


def _blocks(data: bytes):
    position = 0
    while found := BLOCK.search(data, position):
        [size] = struct.unpack_from("<I", data, found.end())
        start = (found.end() + 7) & ~3
        position = start + size
        yield found[1], data[start:position]


def _stacks(block: bytes):
    stream = io.BytesIO(block)
    first, count = struct.unpack("<2I", stream.read(8))
    for number in range(first, first + count):
        [size] = struct.unpack("<I", stream.read(4))
        yield number, struct.unpack(f"<{size // 8}Q", stream.read(size))


def _without_arguments(type_name: str) -> str:
    return type_name.partition("[")[0]


def read_samples(path: Path) -> list[list[str]]:
    """The names of each sample's methods, leaf first."""
    kinds, stacks, samples, methods = {}, {}, [], []
    for name, block in _blocks(path.read_bytes()):
        if name == b"Stack":
            stacks.update(_stacks(block))
        for kind, stack, payload in _events(block) if name in (b"Metadata", b"Event") else ():
            if name == b"Metadata":
                [number] = struct.unpack("<I", payload.read(4))
                kinds[number] = (_text(payload), *struct.unpack("<I", payload.read(4)))
            elif kinds[kind] == SAMPLE:
                samples.append(stacks.get(stack, ()))
            elif kinds[kind] == METHOD:
                start, size = struct.unpack("<16xQI8x", payload.read(36))
                owner = _without_arguments(_text(payload))
                methods.append((start, start + size, f"{owner}.{_text(payload)}"))
    methods.sort()
    starts = [start for start, _, _ in methods]

    def name_of(address: int) -> str:
        start, end, name = methods[bisect.bisect_right(starts, address) - 1]
        return name if start <= address <= end else ""

    return [[name_of(address) for address in sample] for sample in samples]
