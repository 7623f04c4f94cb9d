// A memory profile has two sorts of value: growth over its period, and levels, which are a snapshot
// at its end. A backend tells them apart by their times.
#pragma once

#include "profile/profile.h"

// Only profd's own kinds have levels: another profiler's times may mean something else.
bool snapshot_has_column(const struct profile *profile, size_t column);
bool snapshot_is_in(const struct profile *profile);
// A merged profile's duration leaves out its gaps. This moves it to end at its last reading.
void snapshot_settle_time(struct profile *profile);
// The profile's end.
int64_t snapshot_time(const struct profile *profile);
// A new profile of the levels, with their time and no duration, or else of the growth. It has only
// the samples with such a value, and is NULL if there are none.
struct profile *snapshot_part(const struct profile *profile, bool of_levels);
