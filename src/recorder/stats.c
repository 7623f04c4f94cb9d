#include "recorder/stats.h"

const char *loss_name(enum loss loss)
{
    static const char *const names[LOSS_COUNT] = {
        [LOSS_RING_FULL] = "ring_full",
        [LOSS_OVERLOAD] = "overload",
    };
    return names[loss];
}

uint64_t recorder_stats_lost(const struct recorder_stats *stats)
{
    uint64_t lost = 0;
    for (size_t i = 0; i < LOSS_COUNT; i++)
        lost += stats->losses[i];
    return lost;
}

uint64_t recorder_stats_truncated(const struct recorder_stats *stats)
{
    return stats->samples - stats->endings[STACK_WHOLE];
}
