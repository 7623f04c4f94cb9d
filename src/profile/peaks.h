// The most that was held at the end of any interval, in all and by service. Merging keeps only the
// last level, so a stored file that replaces others tells in comments where it was higher before.
#pragma once

#include "profile/profile.h"

#define PEAKS_COMMENT "#peak "

// In bytes of inuse_space. A zeroed one is empty.
struct peaks {
    int64_t total;
    struct intern services;
    VEC(int64_t) of_services;
};

void peaks_free(struct peaks *peaks);
// Raises them to the profile's levels, and to the peaks in its comments.
void peaks_add(struct peaks *peaks, const struct profile *profile);
// Adds comments for those that are above the profile's own.
void peaks_describe(const struct peaks *peaks, struct profile *profile);
