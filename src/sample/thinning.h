#pragma once

#include "base/clock.h"
#include "event_types.h"

// Limits are events in a second on one CPU. An epoch is about as long as `epoch` asks.
static inline struct thinning_config thinning_config(uint64_t epoch, uint64_t kind_limit,
                                                     uint64_t total_limit)
{
    uint64_t length = clock_tick();
    struct thinning_config config = {0};
    for (; length * 3 < epoch * 2; length *= 2)
        config.epoch_shift++;
    config.kind_limit = 1 + kind_limit * length / SECOND;
    config.total_limit = 1 + total_limit * length / SECOND;
    return config;
}
