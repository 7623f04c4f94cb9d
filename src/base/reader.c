#include "base/reader.h"

static uint64_t read_leb(struct reader *reader, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = reader_u8(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift + 7 < 64)
            value |= UINT64_MAX << (shift + 7);
        return reader->failed ? 0 : value;
    }
    reader->failed = true;
    return 0;
}

uint64_t reader_long_uleb(struct reader *reader)
{
    return read_leb(reader, false);
}

int64_t reader_sleb(struct reader *reader)
{
    return (int64_t)read_leb(reader, true);
}

const char *reader_string(struct reader *reader)
{
    size_t left = reader_left(reader);
    size_t length = left ? strnlen((const char *)reader->data + reader->position, left) : 0;
    const char *text = reader_bytes(reader, length + 1);
    return text ? text : "";
}

void reader_seek(struct reader *reader, uint64_t position)
{
    if (position > reader->size)
        reader->failed = true;
    else
        reader->position = position;
}

struct reader reader_slice(struct reader *reader, uint64_t size)
{
    const void *bytes = reader_bytes(reader, size);
    return (struct reader){.data = bytes, .size = bytes ? size : 0, .failed = reader->failed};
}

struct reader reader_at(const struct reader *reader, uint64_t position)
{
    struct reader moved = *reader;
    reader_seek(&moved, position);
    return moved;
}
