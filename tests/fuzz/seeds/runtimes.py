"""The first inputs of the targets for language runtimes."""

import re
import struct

from support.profd import ROOT


def jit():
    yield b"1000 40 JS:*spin /a.js:2:14\n0x1020 0x100 second\n1000 0 empty\n"
    load = struct.pack("<2I4Q", 1, 1, 0x1000, 0x1000, 4, 0) + b"spin\0\x55\x5d\x90\xc3"
    move = struct.pack("<2I5Q", 1, 1, 0x2000, 0x1000, 0x2000, 4, 0)
    records = [struct.pack("<2IQ", k, 16 + len(r), 5) + r for k, r in enumerate([load, move])]
    records.insert(0, struct.pack("<2I4Q", 4, 48, 5, 8, 4, 0) + bytes(8))
    yield struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0) + b"".join(records)


def python_samples():
    """Two frames that share their strings and the line table of a real function."""
    texts = 16 + 2 * 32
    lines = python_samples.__code__.co_linetable
    pieces = texts, 4, texts + 4, 4, texts + 8, len(lines)
    frames = [struct.pack("<QiI7H2B", 0x1010, 20, 7, *pieces, end, 0x11, 1) for end in (48, 80)]
    heap = struct.pack("<Q2I", 0x1010, 2, 1) + b"".join(frames) + b"spina.py" + lines
    for version in range(6):
        yield bytes([version, 0b10010, 0]) + heap
    for version in (4, 5):
        yield bytes([version, 0, 0]) + b"xdebugpy" + struct.pack("<2Q", 0, 1) + bytes(640)


def hotspot():
    """Each field has two bytes of its own, in one structure that stands for them all."""
    fields = re.findall(
        r"^    ROW\((\w+),", (ROOT / "src/runtime/hotspot/layout.h").read_text(), re.M
    )
    name, symbol, code, metadata, scopes, points, end = 256, 272, 288, 320, 328, 336, 344
    values = {
        **{"BLOCK_IS_USED": 1, "BLOB_NAME": name, "BLOB_SIZE": end, "BLOB_FRAME_WORDS": 4},
        **{"BLOB_CODE": code, "NMETHOD_ENTRY": code, "COMPILED_SCOPES": scopes},
        **{"NMETHOD_STUBS": metadata - 2, "NMETHOD_METADATA": metadata - 2},
        **{"NMETHOD_POINTS": points - 2, "NMETHOD_DEPENDENCIES": end - 2},
        **{"CLASS_NAME": symbol, "POOL_LENGTH": 4, "BODY_NAME": 1, "BODY_WORDS": 40},
        **{"BODY_CODE_SIZE": 60, "BODY_FLAGS": 1, "VM_CALL_STUB_RETURN": 1},
    }
    near = {"POINT_PC": 0, "POINT_SCOPE": 2, "SYMBOL_LENGTH": 0, "SYMBOL_BYTES": 2}
    layout, memory = bytes([1, 3, 199, 199, 15, 15, 31]), bytearray(end)
    for index, field in enumerate(fields):
        place = 2 * index + 2
        # A blob's fields count from the end of its block's header.
        in_blob = field.startswith(("BLOB", "NMETHOD", "COMPILED"))
        layout += bytes([near.get(field, place - 2 * in_blob), 1])
        struct.pack_into("<H", memory, place, values.get(field, 0))
    struct.pack_into("<Q", memory, 208, symbol)
    struct.pack_into("<16sH14s", memory, name, b"nmethod", 6, b"a/b+0x")
    struct.pack_into("<32sQ8s4H", memory, code, JAVA_CODE, 8, b"\0\0\1\5\1\1\2", 9, 1, 12, 4)
    for version in range(5):
        yield bytes([version]) + layout + memory


# A stack check, a prologue, a call, an epilogue, a safepoint poll and a return.
JAVA_CODE = bytes.fromhex("89842400c0feff 55 4883ec10 e800000000 4883c410 5d 493ba740030000 c3")


def jit_code():
    for position in (0, 7, 12, 21):
        yield bytes([position, 4]) + JAVA_CODE
        yield bytes([position, 2]) + bytes.fromhex(
            "55 4889e5 56 57 4883ec08 7402 eb00 4889ec 5d c3"
        )


def php():
    """Two frames of one method, whose name, class and file are the same string."""
    start, frames, function, text = 0x10000, (64, 128), 192, 384
    memory = bytearray(448)
    struct.pack_into("<2Q", memory, 0, 0b10100, start + frames[0])
    for frame, previous in zip(frames, (start + frames[1], 0), strict=True):
        fields = start + text, start + function, 1 << 17, previous
        struct.pack_into("<Q16xQ8x2Q", memory, frame, *fields)
    struct.pack_into("<3Q", memory, function, 2, start + text, start + function)
    struct.pack_into("<IQ56xQI", memory, function + 84, 1, start + text, start + text, 7)
    struct.pack_into("<Q4s", memory, text + 16, 4, b"spin")
    yield bytes(memory)


def perl():
    """A sub that C code has called, above an eval. Its name, package and file are one string."""
    memory = bytearray(1024)
    stack, contexts, statement, sub = 64, 128, 384, 448
    body, glob, key, package = 512, 640, 704, 768

    def point(at, *targets):
        struct.pack_into(f"<{len(targets)}Q", memory, at, *(0x10000 + target for target in targets))

    memory[:16] = bytes([0, 7, 0, 3, 15, 7, 0, 2, *[7] * 8])
    point(16, statement, stack, 40)
    point(stack + 8, contexts)
    struct.pack_into("<4i", memory, stack + 32, 1, 1, 1, 1)
    memory[contexts], memory[contexts + 104] = 11, 9
    point(contexts + 16, statement)
    point(contexts + 104 + 16, statement)
    point(contexts + 104 + 72, sub)
    point(statement + 48, key + 8)
    for value, own_body, flags in ((sub, body, 13), (glob, glob, 9), (package, package, 1 << 25)):
        point(value, own_body)
        struct.pack_into("<I", memory, value + 12, flags)
    point(body + 48, statement, glob, key + 8)
    point(glob + 32, key, package)
    point(package + 32, key)
    struct.pack_into("<I4s", memory, key + 4, 4, b"sp\xefn")
    yield bytes(memory)


def ruby():
    """A thread of Ruby 3.4 in one method, whose name, class and file are the same string."""
    start, context, thread, frame, environment = 0x10000, 64, 128, 192, 272
    method, definition, code, body, text, owner, lines = 320, 384, 448, 512, 704, 768, 960
    memory = bytearray(1024)

    def point(at, *targets):
        struct.pack_into(f"<{len(targets)}Q", memory, at, *(start + target for target in targets))

    point(8, context)
    point(context, frame, 0, frame)
    point(context + 48, thread)
    point(thread + 24, thread, thread, 0, context)
    point(frame, lines + 8, 0, code, 0, environment)
    point(environment - 16, method)
    point(method + 16, definition, 0, owner)
    point(definition + 8, code)
    point(code + 16, body)
    point(body + 8, lines)
    point(body + 64, text, text, text)
    point(body + 112, lines)
    point(owner + 152, text)
    numbers = {context + 8: 7, environment: 0x11110023, method: 0x601A, definition + 40: 1}
    numbers |= {code: 0x701A, body: 2 << 32, body + 128: 1, text: 5, text + 16: 4, owner: 2}
    for at, number in numbers.items():
        struct.pack_into("<Q", memory, at, number)
    memory[text + 24 : text + 28] = b"spin"
    for version in range(5):
        yield bytes([version]) + memory[1:]
