// Takes a part of a profile by the times and threads of its moments.
#pragma once

#include "profile/profile.h"

#define SLICE_NO_END INT64_MAX

// From the profile's start, until its duration or its last moment is over. The two differ for a
// merge of profiles with gaps between them.
int64_t profile_end(const struct profile *profile);

// Leaves in a profile that has moments only what happened in [from, to), in nanoseconds from its
// start, and gives it that start and duration. A span is cut in proportion, and its count goes with
// its start, so slices that meet add up to the whole exactly. It needs no second copy of anything.
void profile_cut(struct profile *profile, int64_t from, int64_t to);

// A copy of a profile that has moments, in which a sample without the label `tid` is one sample for
// each of its threads.
struct profile *profile_split_threads(const struct profile *profile);
