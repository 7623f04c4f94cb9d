// Tells which task had an address at some time. Addresses are soon used again, so that is known
// only from the first to the last poll that saw the task.
#pragma once

#include "base/u64map.h"
#include "base/vec.h"

struct tenure {
    uint64_t from, until;    // the second is 0 while it lasts
    uint32_t name, awaiters; // in the store of tasks
    uint32_t older;          // for one that has ended: 1 + the index of the one before it, or 0
};

struct past_tenures {
    uint64_t began_at;
    VEC(struct tenure) list;
    struct u64map newest; // by address: 1 + the index
};

// A zeroed one is empty.
struct tenures {
    struct u64map lasting; // by address
    struct past_tenures recent, older;
};

void tenures_free(struct tenures *tenures);
void tenures_begin(struct tenures *tenures, uint64_t address, struct tenure tenure);
void tenures_end(struct tenures *tenures, uint64_t address, uint64_t until);
// For a task that is known to have been at the address all the time from `first` to `last`. Those
// that last have been seen at `last_poll`. Returns NULL, or a tenure that holds until the next
// change.
const struct tenure *tenures_find(const struct tenures *tenures, uint64_t address, uint64_t first,
                                  uint64_t last, uint64_t last_poll);
