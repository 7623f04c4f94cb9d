// Keeps a function that goes by several names in one row of a profile.
#pragma once

#include "profile/profile.h"
#include "runtime/frames.h"

struct aliased_line {
    uint32_t index;    // in the profile's
    uint32_t function; // as its own call has named it
};

struct aliased_function {
    uint32_t function, rank; // of its best name so far
    bool has_rival;          // another name is as good, so it may be two functions
    VEC(struct aliased_line) lines;
};

// It serves one profile. A zeroed one is empty.
struct aliases {
    struct intern keys;
    VEC(struct aliased_function) functions; // by their keys' ids
    size_t line_count;
};

void aliases_free(struct aliases *aliases);
size_t aliases_memory(const struct aliases *aliases);
// For a line that was just added to the profile. It gets the function that the earlier ones with
// this identity have, or else they get its own. While there are rivals, each has its own.
void aliases_add(struct aliases *aliases, struct profile *profile, uint32_t line,
                 struct alias alias);
