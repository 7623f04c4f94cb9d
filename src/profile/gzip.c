// libdeflate is the faster, but takes only whole buffers; zlib serves for streams.
#include "profile/gzip.h"

#include <endian.h>
#include <libdeflate.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"
#include "base/units.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
// The highest of zlib's fast levels.
#define STREAM_LEVEL 3
#define MEMORY_LEVEL 8
#define OUTPUT_STEP (64 * KIB)
// zlib counts in 32 bits.
#define MAX_INPUT_STEP GIB
// No deflate stream grows by more.
#define MAX_RATIO 1032

struct gzip_writer {
    z_stream stream;
};

bool gzip_has_magic(const void *bytes, size_t size)
{
    const uint8_t *start = bytes;
    return size >= 2 && start[0] == 0x1f && start[1] == 0x8b;
}

struct gzip_writer *gzip_writer_new(void)
{
    struct gzip_writer *writer = NEW(struct gzip_writer);
    if (deflateInit2(&writer->stream, STREAM_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        abort(); // out of memory, as in alloc.h
    return writer;
}

void gzip_writer_free(struct gzip_writer *writer)
{
    if (!writer)
        return;
    deflateEnd(&writer->stream);
    free(writer);
}

// Runs deflate or inflate once, into at most `room` more bytes of `out`.
static int step(int (*run)(z_stream *, int), z_stream *stream, int flush, size_t room,
                struct buffer *out)
{
    stream->next_out = buffer_extend(out, room);
    stream->avail_out = room;
    int status = run(stream, flush);
    buffer_truncate(out, out->size - stream->avail_out);
    return status;
}

void gzip_writer_add(struct gzip_writer *writer, const void *bytes, size_t size, bool last,
                     struct buffer *out)
{
    z_stream *stream = &writer->stream;
    stream->next_in = bytes;
    do {
        stream->avail_in = MIN(size, MAX_INPUT_STEP);
        size -= stream->avail_in;
        do
            step(deflate, stream, last && !size ? Z_FINISH : Z_NO_FLUSH, OUTPUT_STEP, out);
        while (stream->avail_out == 0);
    } while (size);
}

void gzip_compress(const void *bytes, size_t size, enum gzip_effort effort, struct buffer *out)
{
    static const int levels[] = {[GZIP_QUICK] = 1, [GZIP_COMPACT] = 4};
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(levels[effort]);
    if (!compressor)
        abort();
    size_t start = out->size, room = libdeflate_gzip_compress_bound(compressor, size);
    void *space = buffer_extend(out, room);
    buffer_truncate(out, start + libdeflate_gzip_compress(compressor, bytes, size, space, room));
    libdeflate_free_compressor(compressor);
}

// Nearly all input is one sound member, whose last four bytes give the size of its contents.
static bool decompress_whole(const uint8_t *bytes, size_t size, size_t limit, struct buffer *out)
{
    uint32_t trailer = 0;
    if (size >= sizeof(trailer))
        memcpy(&trailer, bytes + size - sizeof(trailer), sizeof(trailer));
    size_t start = out->size, expected = le32toh(trailer), used = 0;
    if (!expected || expected > MIN(limit, size * MAX_RATIO))
        return false;
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        abort();
    bool is_whole =
        libdeflate_gzip_decompress_ex(decompressor, bytes, size, buffer_extend(out, expected),
                                      expected, &used, NULL) == LIBDEFLATE_SUCCESS &&
        used == size;
    libdeflate_free_decompressor(decompressor);
    if (!is_whole)
        buffer_truncate(out, start);
    return is_whole;
}

int gzip_decompress(const void *bytes, size_t size, size_t limit, struct buffer *out,
                    struct error *error)
{
    if (size > MAX_INPUT_STEP)
        return error_set(error, EFBIG, "larger than %s", format_size(MAX_INPUT_STEP).text);
    if (decompress_whole(bytes, size, limit, out))
        return 0;
    CLEANUP(inflateEnd) z_stream stream = {.next_in = bytes, .avail_in = size};
    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        abort();
    for (size_t start = out->size;;) {
        int status = step(inflate, &stream, Z_NO_FLUSH, OUTPUT_STEP, out);
        if (out->size - start > limit)
            return error_set(error, EFBIG, "larger than %s when uncompressed",
                             format_size(limit).text);
        if (status == Z_STREAM_END && !stream.avail_in)
            return 0;
        if (status == Z_STREAM_END)
            inflateReset(&stream);
        else if (status != Z_OK)
            return error_set(error, EINVAL, "damaged gzip data: %s",
                             stream.msg ? stream.msg : "it ends too early");
    }
}
