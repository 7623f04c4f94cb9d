#include "sample/ring_record.h"

#include "base/cpu_cache.h"
#include "base/reader.h"

// The record and its innermost frames. CPUs drop most of a longer burst.
#define PREFETCH_SIZE (sizeof(struct sample_record) + 2 * KIB)

bool ring_record_split(const void *data, size_t size, struct sample *sample)
{
    struct reader reader = reader_of(data, size);
    const struct sample_record *record = reader_bytes(&reader, sizeof(*record));
    if (!record)
        return false;
    size_t kernel_room = record->flags & SAMPLE_IN_KERNEL ? MAX_KERNEL_FRAMES : 0;
    uint64_t chunks = chunks_in_all(record->parts);
    sample->record = record;
    sample->source = record->source;
    sample->kernel_depth = record->kernel_depth;
    sample->kernel_frames = reader_bytes(&reader, kernel_room * sizeof(__u64));
    sample->stack = reader_bytes(&reader, chunks * STACK_CHUNK_SIZE);
    sample->links = reader_bytes(&reader, record->link_count * sizeof(struct frame_link));
    sample->heap = reader_bytes(&reader, record->heap_size);
    return !reader.failed && record->kernel_depth <= kernel_room && chunks <= MAX_STACK_CHUNKS;
}

void ring_record_prefetch_next(const void *data, size_t size)
{
    for (size_t i = 0; i < PREFETCH_SIZE; i += CACHE_LINE_SIZE)
        __builtin_prefetch((const char *)data + size + i);
}
