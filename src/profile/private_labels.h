// Labels that programs have set can hold personal data, so they leave the host only by name.
#pragma once

#include "profile/profile.h"

// If the profile has any, it is replaced with a copy that has only the `allowed` keys, and no
// string of the others. Returns whether it was.
bool private_labels_drop(struct profile **profile, const string_list *allowed);
