// Turns weighted moments into samples of one weight, for viewers that only count samples.
#pragma once

#include "report/call_tree.h"

// Of about 20 bytes each in JSON, which viewers open in seconds.
#define RESAMPLE_MAX_SAMPLES 1000000

struct resampling {
    int64_t weight; // of each sample, in the tree's unit
    bool is_exact;  // every moment is a whole number of them
    // For each moment of the tracks, its samples. Those of all, of a track, and of a track's stacks
    // that begin alike, are each less than one weight off.
    uint32_t *counts;
};

struct resampling resample(const struct call_tree *tree);
void resampling_free(struct resampling *resampling);
