// gzip, in and out.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum gzip_effort {
    GZIP_QUICK,   // for what the daemon writes in every interval
    GZIP_COMPACT, // for what is kept long: 7% smaller, in 1.6 times the time
};

bool gzip_has_magic(const void *bytes, size_t size);
// Appends the compressed bytes to `out`.
void gzip_compress(const void *bytes, size_t size, enum gzip_effort effort, struct buffer *out);
// Appends the contents of all members to `out`; -EFBIG as soon as they pass `limit` bytes.
int gzip_decompress(const void *bytes, size_t size, size_t limit, struct buffer *out,
                    struct error *error);

// Compresses a stream piece by piece, which takes over twice as long.
struct gzip_writer;

struct gzip_writer *gzip_writer_new(void);
// Accepts NULL.
void gzip_writer_free(struct gzip_writer *writer);
// Appends to `out` what is ready so far, or all the rest when this piece is the last.
void gzip_writer_add(struct gzip_writer *writer, const void *bytes, size_t size, bool last,
                     struct buffer *out);
