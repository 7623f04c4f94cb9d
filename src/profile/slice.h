// Takes a part of a profile by the times and threads of its moments.
#pragma once

#include "profile/profile.h"

#define SLICE_NO_END INT64_MAX

// From the profile's start, until its duration or its last moment is over. The two differ for a
// merge of profiles with gaps between them.
int64_t profile_end(const struct profile *profile);

// What happened in [from, to), in nanoseconds from the start of a profile that has moments. A span
// is cut in proportion, and its count goes with its start. Slices that meet add up to the whole
// exactly. The result has moments, and the start and duration of the slice.
struct profile *profile_slice(const struct profile *profile, int64_t from, int64_t to);

// A copy of a profile that has moments, in which a sample without the label `tid` is one sample for
// each of its threads.
struct profile *profile_split_threads(const struct profile *profile);
