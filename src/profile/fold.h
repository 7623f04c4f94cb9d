// Makes a profile smaller by keeping less of what is rare. The totals of each service stay exact,
// and no frame or label appears where it was not.
#pragma once

#include "profile/profile.h"

// Joins samples until about `max_samples` are left, though never fewer than one for each service:
// - The lightest stacks are cut back to a caller, and end in PROFILE_OTHER_FRAME.
// - The lightest label sets of a service keep only the labels that they have in common.
// Strings and locations that lose their last use stay, until the profile is copied or merged.
void profile_fold(struct profile *profile, size_t max_samples);
