// gzip, in and out.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum gzip_effort {
    GZIP_QUICK,   // for what the daemon writes in every interval
    GZIP_COMPACT, // for what is kept long: 7% smaller, in 1.6 times the time
};

bool gzip_has_magic(const void *bytes, size_t size);
// Appends the bytes to `out`, as one member.
void gzip_compress(const void *bytes, size_t size, enum gzip_effort effort, struct buffer *out);
// Appends the contents of all members to `out`; -EFBIG as soon as they pass `limit` bytes.
int gzip_decompress(const void *bytes, size_t size, size_t limit, struct buffer *out,
                    struct error *error);
