// Reads and writes protobuf messages in place, without the structs and allocations of a library.
#pragma once

#include <string.h>

#include "base/reader.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

struct wire_field {
    uint64_t number;
    enum wire_type type;
    uint64_t value;      // of a varint
    struct reader bytes; // a varint's own bytes too, so packed and unpacked lists read alike
};

// Inlined, a reader stays in registers, which halves the time that a profile takes to read.
#define WIRE_INLINE static inline __attribute__((always_inline))

WIRE_INLINE uint64_t wire_varint(struct reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && reader->position < reader->size; shift += 7) {
        uint8_t byte = reader->data[reader->position++];
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader->failed = true;
    return 0;
}

// False at the end of the message, and at damage, which sets `failed`.
WIRE_INLINE bool wire_next(struct reader *message, struct wire_field *field)
{
    if (!reader_left(message))
        return false;
    uint64_t tag = wire_varint(message), size = 0;
    size_t start = message->position;
    field->number = tag >> 3;
    field->type = tag & 7;
    field->value = 0;
    if (field->type == WIRE_VARINT) {
        field->value = wire_varint(message);
    } else if (field->type == WIRE_BYTES) {
        size = wire_varint(message);
        start = message->position;
    } else if (field->type == WIRE_FIXED64 || field->type == WIRE_FIXED32) {
        size = field->type == WIRE_FIXED64 ? 8 : 4;
    } else {
        message->failed = true;
    }
    message->failed |= !field->number || size > reader_left(message);
    if (message->failed)
        return false;
    message->position += size;
    field->bytes = reader_of(message->data + start, message->position - start);
    return true;
}

// Each of these writes at `at`, where the caller has made room, and returns the end. Field numbers
// are below 16.
WIRE_INLINE uint8_t *wire_put_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = value | 0x80;
    *at++ = value;
    return at;
}

// Zero is the default, and is left out.
WIRE_INLINE uint8_t *wire_put_number(uint8_t *at, unsigned field, uint64_t value)
{
    if (!value)
        return at;
    *at++ = field << 3 | WIRE_VARINT;
    return wire_put_varint(at, value);
}

WIRE_INLINE uint8_t *wire_put_bytes(uint8_t *at, unsigned field, const void *bytes, size_t size)
{
    *at++ = field << 3 | WIRE_BYTES;
    return mempcpy(wire_put_varint(at, size), bytes, size);
}

// Begins a message or a packed list, with one byte for its length.
WIRE_INLINE uint8_t *wire_begin(uint8_t *at, unsigned field)
{
    *at = field << 3 | WIRE_BYTES;
    return at + 2;
}

// `start` is what wire_begin() returned. The contents move up if their length needs more room.
WIRE_INLINE uint8_t *wire_end(uint8_t *start, uint8_t *end)
{
    size_t size = end - start, more = 0;
    for (size_t rest = size >> 7; rest; rest >>= 7)
        more++;
    if (more)
        memmove(start + more, start, size);
    return wire_put_varint(start - 1, size) + size;
}
