// A *level* is a sample type, such as inuse_space, that tells what was held at one moment, where
// the others tell what happened in a period. A *reading* is one host's levels at one moment.
//
// A profile as recorded is one reading, which its `host` label and its times describe. Where those
// do not, as in a merged one, a comment describes each reading. pprof hides comments that begin
// with '#'.
#pragma once

#include "profile/profile.h"

#define LEVELS_COMMENT "#held "
// In a profile with several such comments, the number of a sample's own, from 1.
#define LEVELS_LABEL "profd::held"
// A fleet's worth in one file. Each is compared with all others when files are merged.
#define LEVELS_MAX_READINGS 4096

// A zeroed one stands for levels of unknown origin, such as those that Go writes.
struct reading_stamp {
    uint64_t host;     // a hash, so that a profile without the label does not give the name away
    int64_t since, at; // the recorded interval that it ends, in nanoseconds of real time
    uint64_t targets;  // a hash of what was chosen to record, or 0 for the whole host
};

typedef VEC(struct reading_stamp) reading_stamps;

bool type_is_level(const char *type);
// Whether it has a level that a later profile can replace. What the OOM killer found stays true.
bool profile_has_levels(const struct profile *profile);
// Appends the profile's readings: at least one.
void levels_read_stamps(const struct profile *profile, reading_stamps *out);
// Whether it has levels, and says when and where they were read.
bool levels_are_dated(const struct profile *profile);
// When its last reading was taken, or else when it ends.
int64_t levels_time(const struct profile *profile);
void levels_add_stamp(struct profile *profile, struct reading_stamp stamp);
// Says of a recorded profile what its samples do not: its host if it has none, and its targets.
// Those are any text that stands for them, or NULL for the whole host.
void levels_name_origin(struct profile *profile, const char *host, const char *targets);
