#include "profile/gzip.h"

#include <endian.h>
#include <libdeflate.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"

// No deflate stream grows by more.
#define MAX_RATIO 1032
// Also the room past the limit, as input that ends early may yield some bytes before it fails.
#define MIN_ROOM (64 * KIB)

DEFINE_CLEANUP(struct libdeflate_decompressor *, libdeflate_free_decompressor)

bool gzip_has_magic(const void *bytes, size_t size)
{
    const uint8_t *start = bytes;
    return size >= 2 && start[0] == 0x1f && start[1] == 0x8b;
}

void gzip_compress(const void *bytes, size_t size, enum gzip_effort effort, struct buffer *out)
{
    static const int levels[] = {[GZIP_QUICK] = 1, [GZIP_COMPACT] = 4};
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(levels[effort]);
    if (!compressor)
        abort(); // out of memory, as in alloc.h
    size_t start = out->size, room = libdeflate_gzip_compress_bound(compressor, size);
    void *space = buffer_extend(out, room);
    buffer_truncate(out, start + libdeflate_gzip_compress(compressor, bytes, size, space, room));
    libdeflate_free_compressor(compressor);
}

// A member ends with the size of its contents, and most input has only one.
static size_t guess_room(const uint8_t *bytes, size_t size)
{
    uint32_t trailer = 0;
    if (size >= sizeof(trailer))
        memcpy(&trailer, bytes + size - sizeof(trailer), sizeof(trailer));
    return MAX(MIN(le32toh(trailer), size * MAX_RATIO), MIN_ROOM);
}

int gzip_decompress(const void *bytes, size_t size, size_t limit, struct buffer *out,
                    struct error *error)
{
    CLEANUP(libdeflate_free_decompressorp)
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        abort();
    size_t taken = 0, left = limit, wanted = guess_room(bytes, size);
    do {
        size_t start = out->size, room = MIN(wanted, left + MIN_ROOM), used = 0, made = 0;
        enum libdeflate_result result = libdeflate_gzip_decompress_ex(
            decompressor, (const uint8_t *)bytes + taken, size - taken, buffer_extend(out, room),
            room, &used, &made);
        buffer_truncate(out, start + (result == LIBDEFLATE_SUCCESS ? made : 0));
        if (result == LIBDEFLATE_SUCCESS && made <= left) {
            taken += used;
            left -= made;
        } else if (result != LIBDEFLATE_SUCCESS && result != LIBDEFLATE_INSUFFICIENT_SPACE) {
            return error_set(error, EINVAL, "damaged gzip data, or it ends too early");
        } else if (room <= left) {
            wanted *= 4;
        } else {
            return error_set(error, EFBIG, "larger than %s when uncompressed",
                             format_size(limit).text);
        }
    } while (taken < size);
    return 0;
}
