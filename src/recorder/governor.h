// Decides how many samples BPF is to leave out, so that profd stays under its ceiling on CPU time
// and its limits on memory. It reads no clock, and belongs to one thread.
#pragma once

#include "base/clock.h"
#include "sample/event.h"

// The ceiling is on the mean over this many seconds.
#define GOVERNOR_SECONDS 60
// More frequent readings would cost more than they tell.
#define GOVERNOR_PERIOD (250 * MILLISECOND)

struct governor_reading {
    uint64_t time;
    // CPU nanoseconds so far: all of profd's, and the part that is spent as samples come in.
    uint64_t cost, sampling_cost;
};

struct governor_second {
    uint64_t cost, sampling_cost;
};

struct governor {
    double ceiling; // in CPUs
    uint32_t max_weight;
    struct governor_reading last;
    struct governor_second seconds[GOVERNOR_SECONDS]; // by their number
    double demand;   // the CPUs that sampling would take if nothing were left out
    uint32_t weight; // that the ceiling needs
};

// To keep under the ceiling, it never orders a weight above `max_weight`.
void governor_init(struct governor *governor, double ceiling, uint32_t max_weight,
                   const struct governor_reading *first);
void governor_update(struct governor *governor, const struct governor_reading *reading);
// The order for a source, which the caller puts into force. At a `fullness` of 1, its profile or
// batch has no room left.
struct thinning_order governor_order(const struct governor *governor, double fullness);
