"""The memory of Lua 5.4 and of LuaJIT, each with a function that calls itself by a global name."""

import struct
from collections.abc import Iterator

START = 0x400000
LOOP = 0x1000
STACK, THREAD, UNIVERSE, SLOTS, CLOSURE, PROTO, TEXT, REST = (
    START + at for at in (64, 512, 768, 1280, 1408, 1536, 1792, 1856)
)


def memory_of(*pieces: tuple) -> bytes:
    """Each piece is an address, a format and its values."""
    memory = bytearray(2304)
    for address, form, *values in pieces:
        struct.pack_into(f"<{form}", memory, address - START, *values)
    return bytes(memory)


def puc() -> bytes:
    inner, outer, code, constants = REST, REST + 64, REST + 128, REST + 192
    get_global, call = 11, 68
    return memory_of(
        (START, "2B6xQ", 0, 1, LOOP),
        (STACK, "Q", THREAD),
        (THREAD, "8xB15x2Q48xQ62xH", 8, THREAD + 200, inner, STACK + 128, 2),
        (inner, "Q8xQ8xQ", SLOTS, outer, code + 4),
        (outer, "Q8xQ8xQ22xH", SLOTS, THREAD + 96, code + 8, 4),
        (SLOTS, "QB", CLOSURE, 70),
        (CLOSURE, "24xQ", PROTO),
        (PROTO, "24x2I12x2I4x2Q16xQ16xQ", 2, 2, 3, 5, constants, code, code, TEXT),
        (code, "2I", get_global, call),
        (constants, "QB", TEXT, 68),
        (TEXT, "8xB2xB12x6s", 4, 6, b"@a.lua"),
    )


def luajit(state: int, trace_base: int) -> bytes:
    code, base, table, node, trace = PROTO + 104, SLOTS + 48, REST, REST + 64, REST + 128
    function, string = (~kind % (1 << 17) << 47 for kind in (8, 4))
    header, get_global, call, from_c = 89, 54, 66, 5
    return memory_of(
        (START, "2B6x4Q", 1, 1, LOOP, base, 0, code + 8),
        (STACK, "16xQ", THREAD),
        (THREAD, "9xB6xQ8xQ8x2Q16xQ", 6, UNIVERSE, base, CLOSURE, SLOTS, STACK),
        (UNIVERSE, "184xi4xQ176xQ56xQ", state, THREAD, trace_base, trace - 8),
        (SLOTS + 16, "4Q", function | CLOSURE, 16 + from_c, function | CLOSURE, code + 12),
        (CLOSURE, "9xB6xQ8xQ", 8, table, code),
        (
            PROTO,
            "9xB2xI16xQ16xI4xQ2I3Q",
            7,
            4,
            code + 24,
            160,
            TEXT,
            3,
            2,
            code,
            code + 3,
            code + 3,
        ),
        (code, "4IQ", header, get_global, call, 0, TEXT),
        (table, "40xQ", node),
        (node, "2Q", function | CLOSURE, string | TEXT),
        (trace, "Q2xH20xQ8x2Q20xIQ", trace, 1, trace, trace + 128, trace + 144, 16, LOOP),
        (trace + 138, "B5xIQ", 1, 3 << 24 | 20, (code + 8) << 8 | 2),
        (trace + 168, "Q", code + 12),
        (TEXT, "20xI6s", 6, b"@a.lua"),
    )


def lua() -> Iterator[bytes]:
    yield puc()
    yield luajit(state=-1, trace_base=0)
    yield luajit(state=1, trace_base=SLOTS + 32)
