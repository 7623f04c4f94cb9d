// Time or memory by service over a range, and its OOM kills, as the bars and marks that
// page/timeline.js draws.
#pragma once

#include <stdio.h>

#include "profile/kind.h"

struct timeline;

// Times are nanoseconds since the epoch. It shows the kind's main value.
struct timeline *timeline_new(const struct kind *kind, uint64_t since, uint64_t until);
void timeline_free(struct timeline *timeline);
DEFINE_CLEANUP(struct timeline *, timeline_free)

// Profiles must come oldest first.
void timeline_add(struct timeline *timeline, const struct profile *profile, uint64_t start,
                  uint64_t end);
// `id` is for the page to ask for that profile.
void timeline_add_kill(struct timeline *timeline, const struct profile *profile, uint64_t time,
                       uint64_t id);
// Writes the members of a JSON object, without its braces.
void timeline_write(const struct timeline *timeline, FILE *out);
