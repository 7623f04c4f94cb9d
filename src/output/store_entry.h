// One stored profile. All that is known about it without opening it is in its name:
//   DIR/v1/[FOLDER/]KIND_START_DURATIONms_FIRST-LAST_STEP.pb.gz
// docs/store.md is the specification.
#pragma once

#include "profile/kind.h"

#define STORE_SUBDIRECTORY "v1"

// The first two hold the profiles, each in one of them. The others hold copies for the uploader,
// under the profile's name, with just the samples that the backend lacks.
enum store_place {
    STORE_SETTLED,
    STORE_WAITING, // for upload
    STORE_PARTIAL, // the rest of a waiting profile
    STORE_REFUSED, // what was given up
    STORE_PLACE_COUNT,
};

// A plain value: copy it freely.
struct store_entry {
    enum profile_kind kind;
    uint64_t start, duration; // nanoseconds of real time, in whole milliseconds
    uint64_t first, last;     // the serial numbers of the intervals that it holds
    uint64_t step;            // 0 as recorded, or the length of the step it was merged into
    uint64_t size;            // on disk
    enum store_place place;
};

typedef VEC(struct store_entry) store_entries;

// Strings to free.
char *store_place_path(const char *directory, enum store_place place);
char *store_entry_path(const char *directory, const struct store_entry *entry);
// False for any name that profd would not have written. Leaves `size` and `place` zero.
bool store_entry_parse(const char *name, struct store_entry *entry);

static inline struct store_entry store_entry_in(struct store_entry entry, enum store_place place)
{
    entry.place = place;
    return entry;
}

// True if `whole` holds all of `part`, so that a reader must not count both.
bool store_entry_covers(const struct store_entry *whole, const struct store_entry *part);
// Sorts into the order of writing, and moves those that another covers to `covered`, if given.
void store_entries_sort(store_entries *entries, store_entries *covered);
