// Walks a protobuf message in place, without the allocations of unpacking it.
#pragma once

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
