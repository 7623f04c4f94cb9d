// Gives the locations of batches their mappings, locations and names in a profile, once each. It
// belongs to the thread that names.
#pragma once

#include "recorder/batch.h"
#include "symbol/kernel_namer.h"
#include "worker/client/namer.h"

struct locator;

// The profile and the namers outlive it. `namer` is NULL for a profile without names.
struct locator *locator_new(struct profile *profile, struct namer *namer,
                            struct kernel_namer *kernel_namer);
// Accepts NULL.
void locator_free(struct locator *locator);
size_t locator_memory(const struct locator *locator);

// Returns the profile's location for each id that is in the batch's stacks, until the next call.
const uint32_t *locator_add(struct locator *locator, const struct batch *batch);
// The mapping of the executable that had the most samples, or 0.
uint32_t locator_busiest_mapping(const struct locator *locator);
