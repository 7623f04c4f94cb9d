// Puts the batches of wall time into one profile, moment by moment, on the thread that assembles.
#pragma once

#include "profile/profile.h"
#include "recorder/batch.h"
#include "sample/source.h"

struct wall_time;

// With `probes`, only their slow calls are kept. The times are monotonic.
struct wall_time *wall_time_new(struct profile *profile, uint64_t started_at,
                                const struct source *probes);
// Accepts NULL.
void wall_time_free(struct wall_time *wall);
// `samples` has the profile's stack and labels for each of the batch's samples.
void wall_time_add(struct wall_time *wall, const struct batch *batch,
                   const struct profile_sample *samples);
void wall_time_finish(struct wall_time *wall, uint64_t stopped_at);
