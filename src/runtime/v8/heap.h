// Reads V8's objects a moment after a sample. The collector may move or free them meanwhile, so
// each pointer that is followed is noted, and what was read counts only if all of them still hold.
#pragma once

#include "base/u64map.h"
#include "base/vec.h"
#include "runtime/target.h"
#include "runtime/v8/layout.h"

#define V8_NO_TYPE UINT32_MAX

struct v8_noted_word {
    uint64_t address, value;
};

// It serves one process. What cannot be read gives zeros.
struct v8_heap {
    const struct v8_layout *layout;
    bool (*read)(struct target *target, struct target_range *ranges, size_t count);
    struct target *target;
    struct u64map blocks; // of the sample in hand
    VEC(struct v8_noted_word) noted;
    size_t failures;
    uint64_t allowance, allowed_at; // in bytes
};

// Each sample's reads come between these.
void v8_heap_enter(struct v8_heap *heap, struct target *target, uint64_t time);
void v8_heap_leave(struct v8_heap *heap);
// For work that takes as long as copying so many bytes. On false, the sample's further reads fail.
bool v8_heap_spend(struct v8_heap *heap, uint64_t cost);

// Readings may nest. The end tells whether all could be read, and nothing noted has changed.
struct v8_reading {
    size_t noted, failures;
};
struct v8_reading v8_heap_begin(const struct v8_heap *heap);
bool v8_heap_end(struct v8_heap *heap, struct v8_reading reading);

bool v8_heap_copy(struct v8_heap *heap, uint64_t address, void *out, size_t size);
// This one notes the word.
uint64_t v8_heap_word(struct v8_heap *heap, uint64_t address);

// These take tagged pointers.
uint64_t v8_field(struct v8_heap *heap, uint64_t object, uint64_t offset);
uint32_t v8_u32(struct v8_heap *heap, uint64_t object, uint64_t offset);
int32_t v8_smi(struct v8_heap *heap, uint64_t object, uint64_t offset);
// V8_NO_TYPE for a number, and for an object that is being moved, which fails the reading.
uint32_t v8_type(struct v8_heap *heap, uint64_t object);
uint32_t v8_length(struct v8_heap *heap, uint64_t array);
// 0 past the end.
uint64_t v8_element(struct v8_heap *heap, uint64_t array, uint32_t index);
// A copy whose `data` is to free. It is empty unless the object is an array of at most `limit`
// bytes.
struct reader v8_bytes(struct v8_heap *heap, uint64_t array, size_t limit);

// Hands on a string's first `limit` characters, of `width` bytes each, piece by piece.
typedef void v8_text_sink(void *context, struct reader characters, unsigned width);
bool v8_read_string(struct v8_heap *heap, uint64_t string, size_t limit, v8_text_sink *sink,
                    void *context);
// The same as UTF-8, to free. It is empty if the object is no string.
char *v8_text(struct v8_heap *heap, uint64_t string, size_t limit);
