// HotSpot's variable-length numbers, as in line tables and scopes.
#pragma once

#include "base/reader.h"

// Up to five bytes, each worth 64 times the one before; a byte below 192 is the last. Versions
// after 19 add one to each byte, to keep zero out.
static inline uint32_t compressed_uint(struct reader *reader, uint32_t version)
{
    uint32_t sum = 0;
    for (unsigned shift = 0; shift <= 24; shift += 6) {
        uint32_t byte = reader_u8(reader);
        sum += (byte - (version > 19)) << shift;
        if (byte < 192)
            break;
    }
    return sum;
}

// The sign is in the lowest bit. The result wraps, for adding to an unsigned number.
static inline uint32_t compressed_difference(struct reader *reader, uint32_t version)
{
    uint32_t value = compressed_uint(reader, version);
    return value >> 1 ^ -(value & 1);
}
