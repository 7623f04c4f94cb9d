"""The protobuf wire format, without a schema."""

from collections import defaultdict


def read_varint(data, position):
    value = shift = 0
    while True:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value, position


def signed(value):
    return value - (1 << 64) if value >> 63 else value


class Message:
    """A decoded message, read by field number. `fields` holds the raw ints and bytes."""

    def __init__(self, data):
        self.fields = defaultdict(list)
        position = 0
        while position < len(data):
            tag, position = read_varint(data, position)
            if tag & 7 == 0:
                value, position = read_varint(data, position)
            else:
                if tag & 7 == 2:
                    size, position = read_varint(data, position)
                else:
                    size = {1: 8, 5: 4}[tag & 7]
                value = bytes(data[position : position + size])
                assert len(value) == size, "the message is cut short"
                position += size
                if tag & 7 != 2:
                    value = int.from_bytes(value, "little")
            self.fields[tag >> 3].append(value)

    def last(self, number, default):
        return (self.fields.get(number) or [default])[-1]

    def uint(self, number):
        return self.last(number, 0)

    def int(self, number):
        return signed(self.uint(number))

    def bytes(self, number):
        return self.last(number, b"")

    def string(self, number):
        return self.bytes(number).decode()

    def message(self, number):
        return Message(self.bytes(number))

    def strings(self, number):
        return [value.decode() for value in self.fields.get(number, [])]

    def messages(self, number):
        return [Message(value) for value in self.fields.get(number, [])]

    def uints(self, number):
        """A repeated varint field, packed or not."""
        values = []
        for item in self.fields.get(number, []):
            if isinstance(item, int):
                values.append(item)
                continue
            position = 0
            while position < len(item):
                value, position = read_varint(item, position)
                values.append(value)
        return values

    def ints(self, number):
        return [signed(value) for value in self.uints(number)]


def varint(value):
    value &= (1 << 64) - 1
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def encode(*fields):
    """Encodes (number, value) pairs. A value is an int, str, bytes, or a list of ints to pack."""
    out = bytearray()
    for number, value in fields:
        if isinstance(value, int):
            out += varint(number << 3) + varint(value)
            continue
        if isinstance(value, list):
            value = b"".join(map(varint, value))
        elif isinstance(value, str):
            value = value.encode()
        out += varint(number << 3 | 2) + varint(len(value)) + value
    return bytes(out)
