// The time that profiles cover. What several of them cover, as those of several hosts do, counts
// once.
#pragma once

#include "profile/profile.h"

struct time_span {
    int64_t start, end;
};

// A zeroed one is empty. Its memory grows with the gaps, not with the profiles.
struct coverage {
    VEC(struct time_span) spans;
    size_t joined_count; // of spans, when they were last joined
    int64_t undated;     // such profiles cannot be told to overlap
};

void coverage_free(struct coverage *coverage);
void coverage_add(struct coverage *coverage, const struct profile *profile);
// Both are in nanoseconds. The start is 0 if no profile had one.
int64_t coverage_start(struct coverage *coverage);
int64_t coverage_duration(struct coverage *coverage);
