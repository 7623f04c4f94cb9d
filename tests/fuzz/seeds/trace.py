"""Seeds of trace_fuzz.c."""

import struct

from support.profd import ROOT
from support.protobuf import encode

START = 0x10000


def memory(words):
    data = bytearray(2048)
    for offset, word in words.items():
        struct.pack_into("<Q", data, offset, word)
    return bytes(data)


def trace():
    from seeds import built

    def attribute(key, value):
        return encode((1, key), (2, value))

    keys = encode((5, encode((1, encode((1, b"route"))), (1, encode((1, b"user"))))))
    resource = encode((1, attribute(b"service.name", encode((1, b"shop")))))
    yield encode((1, resource), (2, attribute(b"threadlocal.attribute_key_map", keys)))
    record = bytes(range(1, 25)) + b"\1\0\6\0" + b"\0\1x\1\1y"
    yield struct.pack("<Q", START + 8) + record + bytes(128)
    # One goroutine at 0, its thread at 512, and its labels at 1024.
    text = {1536: int.from_bytes(b"span_id", "little")}
    go = {0: START, 48: START + 512, 696: START, 704: START, 352: START + 1024, **text}
    go |= {1024: START + 1056, 1032: 1}
    yield memory(go | {1056: START + 1536, 1064: 7, 1072: START + 1536, 1080: 4})
    bucket = {1152: 99, 1160: START + 1536, 1168: 7, 1288: START + 1536, 1296: 4}
    yield memory(go | {1056: 1, 1072: START + 1152} | bucket)
    yield built(f"gcc -I{ROOT}/include", ROOT / "tests/e2e/programs/traces/tracer.c")
