// How the parts of a profile read to a person.
#pragma once

#include "base/units.h"
#include "profile/profile.h"

// A string to free that stands in for the name of a location without lines: "libfoo.so+0x1a2b",
// with the offset in the file, or the bare address where there is no mapping.
char *profile_address_name(const struct profile *profile, const struct profile_location *location);
// Gives a location a *stand-in*: a function that has only such a name, for the offset at which the
// real one begins. So every reader of pprof shows a stripped function as one row.
void profile_name_by_offset(struct profile *profile, uint32_t location, uint64_t offset);
// Whether it has lines other than a stand-in.
bool profile_location_has_name(const struct profile *profile,
                               const struct profile_location *location);
// Gives every location without lines a stand-in for its address, for a reader that would hide it.
void profile_name_addresses(struct profile *profile);
// For a reader that looks up only the addresses that have no lines.
void profile_drop_stand_ins(struct profile *profile);
// The name of one of a location's lines, or of a location without any. If it has to be made up,
// `*made` is set to it, for the caller to free.
const char *profile_frame_name(const struct profile *profile,
                               const struct profile_location *location, size_t line, char **made);
// A label's value; a number is written into `number`.
const char *profile_label_text(const struct profile *profile, const struct profile_label *label,
                               struct short_text *number);
// Whether it is a probe's profile in which no call has a duration, as with entry probes.
bool profile_only_counts_calls(const struct profile *profile);
// The position of the sample type with this name, or for NULL of the one to show by default.
int profile_choose_type(const struct profile *profile, const char *name, struct error *error);
