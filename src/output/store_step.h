// The lengths of time that profiles are merged into as they age.
#pragma once

#include "output/store_entry.h"

struct store_step {
    uint64_t length;
    uint64_t age;                           // it is due this long after its end
    const char *const *dropped_labels;      // keys, ending with NULL; or NULL
    const char *const *kept_program_labels; // as in struct merge_options
};

// The coarsest step that a file of this age is due to be merged into, or NULL if it is there.
const struct store_step *store_step_due(const struct store_entry *entry, uint64_t age);
// The length of that step, or of the file's own, and at least of the finest.
uint64_t store_step_reached(const struct store_entry *entry, uint64_t age);
// At most this many of those lengths make up the profiles of one kind, up to an age.
uint64_t store_steps_within(uint64_t max_age);
const struct store_step *store_step_coarsest(void);
