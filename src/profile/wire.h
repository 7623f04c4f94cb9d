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
    uint64_t value;
    struct reader bytes; // a varint's own bytes too, so packed and unpacked lists read alike
};

static inline uint64_t wire_varint(struct reader *reader)
{
    size_t left = reader_left(reader);
    if (left < 2)
        return reader_uleb(reader);
    // Nearly every number in a profile takes one byte or two.
    const uint8_t *at = reader->data + reader->position;
    if (at[0] & at[1] & 0x80)
        return reader_uleb(reader);
    unsigned more = at[0] >> 7;
    reader->position += 1 + more;
    return (at[0] & 0x7f) | ((at[1] << 7) & -more);
}

// False at the end of the message, and at damage, which sets `failed`.
static inline bool wire_next(struct reader *message, struct wire_field *field)
{
    if (!reader_left(message))
        return false;
    uint64_t tag = wire_varint(message);
    *field = (struct wire_field){.number = tag >> 3, .type = tag & 7};
    size_t start = message->position;
    switch (field->type) {
    case WIRE_VARINT:
        field->value = wire_varint(message);
        field->bytes = reader_of(message->data + start, message->position - start);
        break;
    case WIRE_BYTES:
        field->bytes = reader_slice(message, wire_varint(message));
        break;
    case WIRE_FIXED64:
    case WIRE_FIXED32:
        field->value = reader_uint(message, field->type == WIRE_FIXED64 ? 8 : 4);
        break;
    default:
        message->failed = true;
    }
    message->failed |= field->number == 0;
    return !message->failed;
}
