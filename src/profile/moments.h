// Work on a profile's moments. All of it keeps what each sample's moments add up to.
#pragma once

#include "profile/profile.h"

// No time or span is larger in size, so a few of them can be added: 36 years.
#define MOMENT_MAX_TIME ((int64_t)1 << 60)

// A count and a value.
#define MOMENT_VALUES 2

// For qsort: by thread, and then by time.
int moment_compare(const void *a, const void *b);
// The most moments that a profile with so many samples has.
size_t moments_limit(size_t sample_count);
// Joins those of one sample and thread within a step, which grows until half of the limit is left.
void moments_coarsen(struct profile *profile);
// Scales the moments of each sample so that they add up to its values, and gives a sample without
// any one that lasts for the whole profile. Call it after changing values.
void moments_settle(struct profile *profile);

// `amount` times `part` over `whole`, where the part is no more than the whole.
static inline int64_t moment_share(int64_t amount, int64_t part, int64_t whole)
{
    return (int64_t)((__int128)amount * part / whole);
}

static inline int64_t moment_sum(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}
