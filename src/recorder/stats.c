#include "recorder/stats.h"

const char *loss_name(enum loss loss)
{
    static const char *const names[LOSS_COUNT] = {
        [LOSS_RING_FULL] = "ring_full",
        [LOSS_OVERLOAD] = "overload",
        [LOSS_UNIDENTIFIED] = "unidentified",
        [LOSS_UNUSABLE] = "unusable",
    };
    return names[loss];
}

const char *thinning_name(enum thinning_cause cause)
{
    static const char *const names[THINNING_CAUSE_COUNT] = {
        [THINNING_CEILING] = "max_cpu",
        [THINNING_MEMORY] = "memory",
        [THINNING_RING] = "behind",
    };
    return names[cause];
}

const char *stage_name(enum stage stage)
{
    static const char *const names[STAGE_COUNT] = {
        [STAGE_DRAIN] = "drain",       [STAGE_READ] = "read",   [STAGE_RULES] = "rules",
        [STAGE_ASSEMBLE] = "assemble", [STAGE_NAMES] = "names",
    };
    return names[stage];
}

uint64_t source_counts_lost(const struct source_counts *counts)
{
    uint64_t lost = 0;
    for (size_t i = 0; i < LOSS_COUNT; i++)
        lost += counts->losses[i];
    return lost;
}

uint64_t source_counts_thinned(const struct source_counts *counts)
{
    uint64_t thinned = 0;
    for (size_t i = 0; i < THINNING_CAUSE_COUNT; i++)
        thinned += counts->thinned[i];
    return thinned;
}

uint64_t source_counts_truncated(const struct source_counts *counts)
{
    return counts->samples - counts->endings[STACK_WHOLE];
}

void recorder_counts_add(struct recorder_counts *sum, const struct recorder_counts *more)
{
    for (size_t at = 0; at < sizeof(*sum); at += sizeof(uint64_t))
        *(uint64_t *)((char *)sum + at) += *(const uint64_t *)((const char *)more + at);
}
