// Divides a profile's samples into batches, each of which makes one request that a backend takes.
// The same profile always gives the same batches, so a delivery can resume where it failed.
#pragma once

#include "profile/profile.h"

struct split_limits {
    size_t max_samples; // of one label set in a batch
    size_t max_bytes;   // of a batch, as one uncompressed pprof file for each label set
};

struct split {
    const struct profile *profile;
    uint32_t *batch_of_sample;
    size_t batch_count; // 0 for a profile without samples
};

struct split split_plan(const struct profile *profile, struct split_limits limits);
void split_free(struct split *split);
// A new profile. Each batch starts a millisecond after the one before, since a backend may take two
// profiles with the same labels and the same time for copies of one.
struct profile *split_batch(const struct split *split, size_t batch);
// A new profile without labels: the samples that have this label set.
struct profile *split_series(const struct profile *batch, uint32_t label_set);
