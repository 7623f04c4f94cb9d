// Reads the heap samples that a Go process keeps of itself: a list of *buckets*, each with a stack,
// a size of object, and counts of those allocated and freed. Any user controls them.
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "object/go_heap_layout.h"

// A large service has some thousands.
#define MAX_GO_BUCKETS (256 * KIB)

// As in Go's own profile.
enum go_value {
    GO_NEW_OBJECTS,
    GO_NEW_BYTES,
    GO_HELD_OBJECTS,
    GO_HELD_BYTES,
    GO_VALUE_COUNT
};

struct go_heap_stack {
    int64_t values[GO_VALUE_COUNT];
    uint32_t first, depth; // in `frames`
    bool is_cut;           // it goes on in another file, or was too deep
};

enum go_outcome {
    GO_READ,
    GO_GONE,      // or not to be read by profd
    GO_UNSAMPLED, // MemProfileRate is 0
    GO_UNSOUND,   // the list makes no sense, or is too long
};

// The allocations in each bucket so far, from the oldest bucket on.
typedef VEC(uint64_t) go_counts;

struct go_reading {
    // The caller's part.
    pid_t pid;
    struct go_heap_layout layout;
    uint64_t code_start, code_size, code_offset; // of the program's mapping
    size_t max_stacks;
    bool is_baseline; // so nothing counts as new
    go_counts counts; // what is not new; the reading brings them up to date

    enum go_outcome outcome;
    VEC(struct go_heap_stack) stacks; // the largest of those with anything new or held
    // Leaf first, counted from `code_start`: the last byte of a call, or for each call that was
    // inlined, an instruction that stands for it.
    VEC(uint32_t) frames;
    int64_t rest[GO_VALUE_COUNT]; // of the other stacks
    uint64_t time, cpu_time;
};

// The `run` and `discard` of an errand whose data is a reading. The second accepts NULL.
void go_reading_run(void *data);
void go_reading_free(void *data);
size_t go_reading_memory(const struct go_reading *reading);
