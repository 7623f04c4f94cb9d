// Where a Go program's runtime keeps its heap samples and its goroutines. It has no pointers, so a
// worker can send it as it is.
#pragma once

#include <stdint.h>

// The N of Go 1.N. The samples' format has changed in each of the last two.
#define FIRST_READABLE_GO 18
#define LAST_READABLE_GO 28

// A variable's place counts from where the file's offset 0 would lie in the mapping of its code.
// It is 0 if the variable was not found.
struct go_heap_layout {
    uint64_t buckets, rate; // mbuckets and MemProfileRate; without both, nothing can be read
    uint64_t cycle, sweep;  // mProfCycle and sweep.active; without them, a reading lags further
    uint64_t goroutines, goroutine_count; // allgptr and allglen
    uint32_t version;                     // 0 if the file is not Go's
    uint32_t was_sought;
};
