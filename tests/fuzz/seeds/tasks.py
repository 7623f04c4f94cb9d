"""The memory of a Go 1.26 and of a CPython 3.12, each with two tasks."""

import functools
import struct

BASE = 0x200000000000


class Memory:
    def __init__(self, choice):
        self.bytes = bytearray(struct.pack("<Q56x", choice))

    def put(self, address, words):
        """`words` maps offsets to values."""
        for offset, value in words.items():
            struct.pack_into("<Q", self.bytes, address - BASE + offset, value)
        return address

    def new(self, words, tail=b""):
        address = BASE + len(self.bytes)
        self.bytes += bytes(max(words, default=-8) + 8) + tail + bytes(-len(tail) % 8)
        return self.put(address, words)


def goroutines():
    memory, records = Memory(26), []
    for number, status in enumerate([4, 1], 1):
        low = memory.new({0: 0x1010, 56: 0x1020})
        words = {0: low, 8: low + 64, 56: low, 64: 0x1000, 128: low + 64, 144: status, 152: number}
        record = memory.new({**words, 360: 0})
        records.append(memory.put(record, {72: record}))
    memory.put(BASE, {8: memory.new({0: records[0], 8: records[1]}), 16: 2})
    return bytes(memory.bytes + bytes(16))


def asyncio_tasks():
    memory = Memory(12)

    @functools.cache
    def type_of(name):
        base = type_of("_asyncio.Future") if name == "_asyncio.Task" else 0
        return memory.new({24: memory.new({}, name.encode() + b"\0"), 32: 128, 256: base})

    def new(name, words, tail=b""):
        return memory.new({8: type_of(name), **words}, tail)

    def text(value):
        return new("str", {16: len(value), 32: 0b1100100}, value.encode())

    def dictionary(**items):
        words = [word for key, value in items.items() for word in (text(key), value)]
        entries = {40 + 8 * i: word for i, word in enumerate(words)}
        keys = memory.new({8: 0x010303, 24: len(items), **entries})
        return new("dict", {16: len(items), 32: keys, 40: 0})

    def task(name, waiter, callback):
        lines = new("bytes", {16: 2, 24: 0}, b"\xef\x02")
        code = new("code", {112: text("a.py"), 128: text(name), 136: lines})
        coroutine = new("coroutine", {64: 0xFF << 24, 72: code, 128: code + 192, 136: 1, 144: code})
        return new("_asyncio.Task", {24: callback, 128: waiter, 136: coroutine, 144: text(name)})

    outer = new("_asyncio.Future", {24: text("wakes"), 40: 0})
    closure = new("tuple", {16: 1, 24: new("cell", {16: outer})})
    callback = new("function", {32: text("_done_callback"), 72: closure})
    both = [task("parent", outer, 0), task("child", 0, callback)]
    table = memory.new({16 * i: new("weakref", {16: each}) for i, each in enumerate(both)})
    values = dictionary(data=new("set", {32: 1, 40: table}))
    registry = memory.new({0: values, 32: type_of("WeakSet")}) + 24
    names = dictionary(Task=type_of("_asyncio.Task"), _scheduled_tasks=registry)
    module = new("module", {16: names})
    memory.put(BASE, {40: memory.new({0: 0, 8: dictionary(sys=module, _asyncio=module)})})
    return bytes(memory.bytes + bytes(16))


def tasks():
    yield goroutines()
    yield asyncio_tasks()
