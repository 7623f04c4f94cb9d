// What `profd record` tells the person, on standard error.
#pragma once

#include "profile/profile.h"
#include "recorder/stats.h"

// Rewrites one line of a terminal. `duration` is 0 if the recording has no set length.
void record_show_progress(uint64_t samples, uint64_t elapsed, uint64_t duration);
void record_clear_progress(void);
// `path` is NULL if the profile is in no file.
void record_show_summary(const struct profile *profile, enum profile_kind kind,
                         const struct recorder_stats *stats, const char *path);
