// Brings memory into the CPU's cache before it is needed, so that the waits for it overlap.
#pragma once

#include "base/macros.h"

#define CACHE_LINE_SIZE 64

// CPUs drop most prefetch instructions of a long burst, but overlap loads just as well.
static inline void cpu_cache_load(const void *bytes, size_t size)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i += CACHE_LINE_SIZE)
        (void)((const volatile uint8_t *)bytes)[i];
}
