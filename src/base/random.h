// Randomness for jitter and temporary names.
#pragma once

#include <stdint.h>
#include <sys/random.h>

#include "base/clock.h"

static inline uint64_t random_u64(void)
{
    uint64_t value;
    // Early in boot the kernel may have no entropy yet, and jitter need not wait for it.
    if (getrandom(&value, sizeof(value), GRND_NONBLOCK) != sizeof(value))
        value = clock_monotonic() * 0x9e3779b97f4a7c15ULL;
    return value;
}
