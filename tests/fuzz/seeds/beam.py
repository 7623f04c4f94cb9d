"""The first input of the target for Erlang."""

import struct


def beam():
    """A dirty scheduler, whose process has two frames of the only function of the only module."""
    start, memory = 0x10000, bytearray(0x700)
    process, stack, atom, module, lines, function, end = range(start + 0x300, start + 0x6F0, 0x90)

    def put(address, *words):
        struct.pack_into(f"<{len(words)}Q", memory, address - start, *words)

    put(start + 0x100, start + 0x130, 1, 0, end + 8, atom, 0, module, end)
    put(start + 0x2A8, process, 1)
    put(process + 0x58, stack)
    put(process + 0x80, process, atom)
    put(stack, function + 44, 0x3B, function + 44, end + 8)
    put(atom, atom + 8, atom, 0, 1, atom + 40, ord("f"), ord("f") << 4, 0x3B, atom + 49)
    put(module, 1, *[0] * 8, lines, module, 0, function, end)
    put(lines, atom + 64, 2, lines + 48, lines + 40, lines + 48, function, 7)
    put(function + 16, 0xB, 0xB, 1, 0x08C48348 << 32, 0xC3)
    yield bytes(memory)
