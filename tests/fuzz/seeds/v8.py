"""The first inputs of the target for V8."""

import struct


def v8():
    """A frame of optimized code with an inlined call, on one of WebAssembly, in V8 11.3."""
    start, memory = 0x10000, bytearray(4096)
    free = [1152]

    def put(*words, tail=b""):
        at = free[0]
        data = struct.pack(f"<{len(words)}Q", *words) + tail
        memory[at : at + len(data)] = data
        free[0] += (len(data) + 7) // 8 * 8
        return start + at

    def new(type, *words, tail=b""):
        return put(put(0, type << 32) + 1, *words, tail=tail) + 1

    def array(type, *words, tail=b""):
        return new(type, (len(tail) or len(words)) << 32, *words, tail=tail)

    file = b"\0asm\1\0\0\0\0\x0b\4name\1\4\1\0\1f"
    native = start + free[0]
    put(native + 88, 0, native + 8, native + 8, 0, 0, native + 72, native + 80, 0, native + 104, 0)
    put(put(tail=b"") + 64, len(file), native, start, 0, 64, 0, 0, tail=file)
    text, table = array(8, tail=b"a\r\nb\n"), array(136, tail=b"\2\x84\x80\x80\x80\x10")
    managed = new(0, put(0, 0, 0, put(native)))
    script = new(130, text, text, 0, 0, 0, 0, 0, 0, 0, managed)
    scope = new(131, 0, 0, 0, text, 0, text, 0)
    shared = new(129, new(133, 1 << 32, 0, 0, table, 0, 0, 0), scope, 0, script, 0, 1 << 32)
    data = array(139, 0, 0, array(139, shared), 0, 0, 0, shared, array(136, tail=bytes(16)), 0)
    code = new(135, 0, data, table, 0, start + 1024, 0, 64)
    struct.pack_into("<2Q", memory, 1008, put(0, 137 << 32) + 1, code)
    instance = new(139, *[0] * 25, new(139, 0, 0, 0, script))
    struct.pack_into("<3Q", memory, 48, new(139, 0, 0, shared), 1, start + 128)
    struct.pack_into("<2Q", memory, 112, instance, 8)
    for version in range(5):
        yield bytes([version]) + memory[1:]
