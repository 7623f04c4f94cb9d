// The one way to parse binary input. A read past the end yields zero and sets `failed`, which
// stays set, so a parser checks once after a group of reads. Numbers are little-endian.
#pragma once

#include <string.h>

#include "base/macros.h"

struct reader {
    const uint8_t *data;
    size_t size;
    size_t position;
    bool failed;
};

static inline struct reader reader_of(const void *data, size_t size)
{
    return (struct reader){.data = data, .size = size};
}

static inline size_t reader_left(const struct reader *reader)
{
    return reader->failed ? 0 : reader->size - reader->position;
}

// The next `size` bytes, or NULL.
static inline const void *reader_bytes(struct reader *reader, uint64_t size)
{
    if (reader->failed || size > reader_left(reader)) {
        reader->failed = true;
        return NULL;
    }
    reader->position += size;
    return reader->data ? reader->data + reader->position - size : NULL;
}

static inline bool reader_copy(struct reader *reader, void *out, size_t size)
{
    const void *bytes = reader_bytes(reader, size);
    if (bytes)
        memcpy(out, bytes, size);
    else
        memset(out, 0, size);
    return bytes;
}

// Whether what is left is this text, without its NUL.
static inline bool reader_equals(struct reader reader, const char *text)
{
    size_t size = strlen(text);
    return reader_left(&reader) == size &&
           (!size || !memcmp(reader.data + reader.position, text, size));
}

// An unsigned number of `size` bytes, at most 8.
static inline uint64_t reader_uint(struct reader *reader, size_t size)
{
    uint64_t value = 0;
    reader_copy(reader, &value, MIN(size, sizeof(value)));
    return value;
}

static inline uint8_t reader_u8(struct reader *reader)
{
    return reader_uint(reader, 1);
}

static inline uint16_t reader_u16(struct reader *reader)
{
    return reader_uint(reader, 2);
}

static inline uint32_t reader_u32(struct reader *reader)
{
    return reader_uint(reader, 4);
}

static inline uint64_t reader_u64(struct reader *reader)
{
    return reader_uint(reader, 8);
}

uint64_t reader_long_uleb(struct reader *reader);

// Also a protobuf varint.
static inline uint64_t reader_uleb(struct reader *reader)
{
    if (reader_left(reader) && reader->data[reader->position] < 0x80)
        return reader->data[reader->position++];
    return reader_long_uleb(reader);
}

int64_t reader_sleb(struct reader *reader);
// A string whose NUL lies within bounds, or "".
const char *reader_string(struct reader *reader);
void reader_seek(struct reader *reader, uint64_t position);
// A reader of the next `size` bytes; a failed one if they are not there.
struct reader reader_slice(struct reader *reader, uint64_t size);
// A copy of the reader, moved to `position`.
struct reader reader_at(const struct reader *reader, uint64_t position);
