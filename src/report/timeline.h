// Time by service over a range, as the bars that page/timeline.js draws.
#pragma once

#include <stdio.h>

#include "profile/profile.h"

struct timeline;

// Times are nanoseconds since the epoch. The type is a sample type in nanoseconds, and borrowed.
struct timeline *timeline_new(const char *type, uint64_t since, uint64_t until);
void timeline_free(struct timeline *timeline);
DEFINE_CLEANUP(struct timeline *, timeline_free)

// Profiles must come oldest first.
void timeline_add(struct timeline *timeline, const struct profile *profile, uint64_t start,
                  uint64_t end);
// Writes the members of a JSON object, without its braces.
void timeline_write(const struct timeline *timeline, FILE *out);
