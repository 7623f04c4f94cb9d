// Keeps a function that goes by several names in one row of a profile.
#pragma once

#include "profile/profile.h"
#include "runtime/frames.h"

struct aliased_line {
    uint32_t index;    // in the profile's
    uint32_t function; // as its own call has named it
};

// The functions that begin on one line of a file, which may be versions of one.
struct aliased_place {
    uint32_t function, rank; // of the best name so far
    bool has_rival;          // another name is as good, so the file may have been edited
    VEC(uint32_t) members;   // ids of identities
};

struct aliased_identity {
    uint32_t function; // the best name of its place that it has had itself, or INTERN_NONE
    VEC(struct aliased_line) lines;
};

// It serves one profile. A zeroed one is empty.
struct aliases {
    struct intern place_keys, identity_keys;
    // By their keys' ids
    VEC(struct aliased_place) places;
    VEC(struct aliased_identity) identities;
    size_t line_count;
};

void aliases_free(struct aliases *aliases);
size_t aliases_memory(const struct aliases *aliases);
// For a line that was just added to the profile. All lines of an identity get the best name of its
// place, if one of them has had that and it has no rival. Otherwise each has its own.
void aliases_add(struct aliases *aliases, struct profile *profile, uint32_t line,
                 struct alias alias);
