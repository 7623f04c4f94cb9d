#include "runtime/v8/heap.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"

// No larger than a page, so that it is there as a whole or not at all.
#define BLOCK_SIZE (4 * KIB)
// A new function takes a few. They are kept only while one sample is in hand.
#define MAX_BLOCKS 1024
// A process may have this much read at once, and then as much in each period. A call counts as the
// bytes that could be copied in its time. So none keeps profd busy for more than a few percent.
#define MAX_ALLOWANCE (512 * MIB)
#define ALLOWANCE_PERIOD (4 * SECOND)
#define BYTES_PER_CALL (32 * KIB)
// The same for taking something from a block that is at hand.
#define BYTES_PER_COPY 64
#define STRING_PIECE (128 * KIB)
// V8 makes a source flat before it parses it, and a path has few parts.
#define MAX_STRING_PARTS 64

static void forget_blocks(struct v8_heap *heap)
{
    U64MAP_FOREACH (slot, &heap->blocks)
        free(slot->value);
    u64map_free(&heap->blocks);
}

void v8_heap_enter(struct v8_heap *heap, struct target *target, uint64_t time)
{
    heap->target = target;
    if (time <= heap->allowed_at)
        return;
    uint64_t earned =
        MIN(time - heap->allowed_at, ALLOWANCE_PERIOD) * MAX_ALLOWANCE / ALLOWANCE_PERIOD;
    heap->allowance = MIN(heap->allowance + earned, MAX_ALLOWANCE);
    heap->allowed_at = time;
}

void v8_heap_leave(struct v8_heap *heap)
{
    forget_blocks(heap);
    vec_free(&heap->noted);
}

bool v8_heap_spend(struct v8_heap *heap, uint64_t cost)
{
    bool is_allowed = cost <= heap->allowance;
    heap->allowance -= MIN(cost, heap->allowance);
    return is_allowed;
}

static bool read_ranges(struct v8_heap *heap, struct target_range *ranges, size_t count)
{
    return v8_heap_spend(heap, BYTES_PER_CALL + count * ranges->size) &&
           heap->read(heap->target, ranges, count);
}

static const uint8_t *block_at(struct v8_heap *heap, uint64_t address)
{
    uint8_t *block = u64map_get(&heap->blocks, address / BLOCK_SIZE);
    if (block || address < BLOCK_SIZE)
        return block;
    if (heap->blocks.count == MAX_BLOCKS)
        forget_blocks(heap);
    struct target_range range = {.address = address - address % BLOCK_SIZE,
                                 .size = BLOCK_SIZE,
                                 .out = xreallocarray(NULL, 1, BLOCK_SIZE)};
    if (!read_ranges(heap, &range, 1)) {
        free(range.out);
        return NULL;
    }
    u64map_put(&heap->blocks, address / BLOCK_SIZE, range.out);
    return range.out;
}

bool v8_heap_copy(struct v8_heap *heap, uint64_t address, void *out, size_t size)
{
    if (!size)
        return true;
    if (address % BLOCK_SIZE + size <= BLOCK_SIZE) {
        const uint8_t *block = v8_heap_spend(heap, BYTES_PER_COPY) ? block_at(heap, address) : NULL;
        if (block)
            return memcpy(out, block + address % BLOCK_SIZE, size);
    } else if (read_ranges(heap, &(struct target_range){address, size, out, 0}, 1)) {
        return true;
    }
    memset(out, 0, size);
    heap->failures++;
    return false;
}

uint64_t v8_heap_word(struct v8_heap *heap, uint64_t address)
{
    uint64_t value;
    if (v8_heap_copy(heap, address, &value, sizeof(value)))
        vec_push(&heap->noted, (struct v8_noted_word){address, value});
    return value;
}

struct v8_reading v8_heap_begin(const struct v8_heap *heap)
{
    return (struct v8_reading){heap->noted.count, heap->failures};
}

static bool words_hold(struct v8_heap *heap, const struct v8_noted_word *words, size_t count)
{
    struct target_range ranges[MAX_TARGET_RANGES];
    uint64_t values[MAX_TARGET_RANGES];
    for (size_t i = 0; i < count; i++)
        ranges[i] = (struct target_range){words[i].address, V8_WORD, &values[i], 0};
    bool hold = read_ranges(heap, ranges, count);
    for (size_t i = 0; hold && i < count; i++)
        hold = values[i] == words[i].value;
    return hold;
}

bool v8_heap_end(struct v8_heap *heap, struct v8_reading reading)
{
    bool holds = heap->failures == reading.failures;
    for (size_t i = reading.noted; holds && i < heap->noted.count; i += MAX_TARGET_RANGES)
        holds =
            words_hold(heap, &heap->noted.items[i], MIN(heap->noted.count - i, MAX_TARGET_RANGES));
    heap->noted.count = reading.noted;
    heap->failures = reading.failures;
    if (!holds)
        forget_blocks(heap);
    return holds;
}

uint64_t v8_field(struct v8_heap *heap, uint64_t object, uint64_t offset)
{
    return (object & V8_TAG_MASK) == V8_TAG ? v8_heap_word(heap, object - V8_TAG + offset) : 0;
}

uint32_t v8_u32(struct v8_heap *heap, uint64_t object, uint64_t offset)
{
    uint32_t value = 0;
    if ((object & V8_TAG_MASK) == V8_TAG)
        v8_heap_copy(heap, object - V8_TAG + offset, &value, sizeof(value));
    return value;
}

int32_t v8_smi(struct v8_heap *heap, uint64_t object, uint64_t offset)
{
    return (int32_t)v8_u32(heap, object, offset + sizeof(uint32_t));
}

uint32_t v8_type(struct v8_heap *heap, uint64_t object)
{
    uint64_t map = v8_field(heap, object, 0);
    // The collector is moving it, and may stand still for both looks at the noted words.
    heap->failures += (object & V8_TAG_MASK) == V8_TAG && (map & V8_TAG_MASK) != V8_TAG;
    return (map & V8_TAG_MASK) == V8_TAG ? (uint16_t)v8_u32(heap, map, V8_MAP_TYPE) : V8_NO_TYPE;
}

uint32_t v8_length(struct v8_heap *heap, uint64_t array)
{
    return MAX(v8_smi(heap, array, V8_ARRAY_LENGTH), 0);
}

uint64_t v8_element(struct v8_heap *heap, uint64_t array, uint32_t index)
{
    return index < v8_length(heap, array) ? v8_field(heap, array, V8_ARRAY_DATA + index * V8_WORD)
                                          : 0;
}

struct reader v8_bytes(struct v8_heap *heap, uint64_t array, size_t limit)
{
    const struct v8_constants *is = &heap->layout->is;
    uint32_t type = v8_type(heap, array);
    bool has_bytes = type && (type == is->byte_array_type || type == is->trusted_bytes_type);
    uint32_t size = has_bytes ? v8_length(heap, array) : 0;
    if (!size || size > limit)
        return (struct reader){0};
    void *bytes = xreallocarray(NULL, 1, size);
    v8_heap_copy(heap, array - V8_TAG + V8_ARRAY_DATA, bytes, size);
    return reader_of(bytes, size);
}

struct string_walk {
    struct v8_heap *heap;
    v8_text_sink *sink;
    void *context;
    size_t parts;
};

static bool read_characters(struct string_walk *walk, uint64_t address, size_t size, unsigned width)
{
    AUTO_FREE void *piece = xreallocarray(NULL, 1, MIN(size, STRING_PIECE));
    for (size_t done = 0; done < size; done += STRING_PIECE) {
        size_t length = MIN(size - done, STRING_PIECE);
        if (!v8_heap_copy(walk->heap, address + done, piece, length))
            return false;
        walk->sink(walk->context, reader_of(piece, length), width);
    }
    return true;
}

// NOLINTNEXTLINE(misc-no-recursion): to a depth of MAX_STRING_PARTS
static bool read_part(struct string_walk *walk, uint64_t string, uint64_t start, uint64_t count)
{
    struct v8_heap *heap = walk->heap;
    if (!count)
        return true;
    uint32_t type = v8_type(heap, string);
    if (type >= V8_FIRST_NON_STRING || ++walk->parts > MAX_STRING_PARTS ||
        start + count > v8_u32(heap, string, V8_STRING_LENGTH))
        return false;
    unsigned width = type & V8_STRING_IS_ONE_BYTE ? 1 : 2;
    if ((type & V8_STRING_SHAPE) == V8_SEQUENTIAL)
        return read_characters(walk, string - V8_TAG + V8_STRING_DATA + start * width,
                               count * width, width);
    uint64_t first = v8_field(heap, string, V8_STRING_DATA);
    uint64_t second_at = V8_STRING_DATA + V8_WORD;
    switch (type & V8_STRING_SHAPE) {
    case V8_THIN:
        return read_part(walk, first, start, count);
    case V8_SLICED:
        return read_part(walk, first, start + (uint32_t)v8_smi(heap, string, second_at), count);
    case V8_EXTERNAL:
        return !(type & V8_STRING_IS_UNCACHED) &&
               read_characters(walk, v8_field(heap, string, second_at) + start * width,
                               count * width, width);
    case V8_CONS: {
        uint64_t length = v8_u32(heap, first, V8_STRING_LENGTH);
        uint64_t skipped = MIN(start, length), taken = MIN(count, length - skipped);
        return read_part(walk, first, skipped, taken) &&
               read_part(walk, v8_field(heap, string, second_at), start - skipped, count - taken);
    }
    default:
        return false;
    }
}

bool v8_read_string(struct v8_heap *heap, uint64_t string, size_t limit, v8_text_sink *sink,
                    void *context)
{
    struct string_walk walk = {.heap = heap, .sink = sink, .context = context};
    return v8_type(heap, string) < V8_FIRST_NON_STRING &&
           read_part(&walk, string, 0, MIN(v8_u32(heap, string, V8_STRING_LENGTH), limit));
}

static void append_text(void *text, struct reader characters, unsigned width)
{
    AUTO_FREE char *piece = xreallocarray(NULL, 2, characters.size + 1);
    utf8_from_characters(characters, width, piece);
    buffer_puts(text, piece);
}

char *v8_text(struct v8_heap *heap, uint64_t string, size_t limit)
{
    AUTO_BUFFER text = {0};
    bool is_whole = v8_read_string(heap, string, limit, append_text, &text);
    return xstrdup(is_whole && text.size ? text.data : "");
}
