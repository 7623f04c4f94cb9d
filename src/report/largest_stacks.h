// Memory is nearly always touched by memset or an allocator, so it takes a stack to say whose it
// is.
#pragma once

#include "profile/profile.h"

// Appends a line for each of the three stacks that hold the most: "    158M  leaf < caller < main".
// The profile's default type is in bytes. The names are not yet escaped.
void word_largest_stacks(const struct profile *profile, string_list *lines);
