// For "did you mean". People follow a suggestion, so none is better than one with another meaning.
#pragma once

#include "base/macros.h"

#define NOT_NEAR SIZE_MAX

// How many slips of the hand turn `name` into `typed`, ignoring case; NOT_NEAR if `typed` is more
// likely another word.
size_t near_miss_slips(const char *typed, const char *name);

// Finds the name that was misspelt or cut short. Set `typed`, and consider each name in turn.
struct near_miss {
    const char *typed;
    const char *name; // NULL while none is near
    size_t rank;
};

void near_miss_consider(struct near_miss *miss, const char *name);
