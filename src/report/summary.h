// A first look at a profile.
#pragma once

#include <stdio.h>

#include "profile/profile.h"

// Prints a table of the `count` functions with the most self time; nothing if there are none. For
// memory, the largest stacks follow.
void report_print_top(const struct profile *profile, size_t count, FILE *out);
