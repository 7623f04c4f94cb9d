// The sampled allocations that have not been freed. It has no locks, so any thread or signal
// handler may use it, also after a fork. Only the owner of a pointer adds or removes it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// For each value of sampled_filter_index(), how many of the pointers have it.
__attribute__((visibility("hidden"))) extern uint8_t sampled_filter[UINT16_MAX + 1];

// Neighbours in the heap share a cache line of the filter.
static inline uint16_t sampled_filter_index(uintptr_t pointer)
{
    return pointer >> 4;
}

static inline bool sampled_may_have(uintptr_t pointer)
{
    // A plain load folds into the comparison. Its owner saw the count rise before it had the
    // pointer.
    return sampled_filter[sampled_filter_index(pointer)];
}

// False if there is no room. Keeps errno.
bool sampled_add(uintptr_t pointer);
// Returns whether it was there.
bool sampled_remove(uintptr_t pointer);
