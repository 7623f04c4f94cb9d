// What was counted at each probe site, whether or not the stacks were captured.
#pragma once

#include "profile/profile.h"
#include "sample/probe_source.h"

struct probe_totals {
    VEC(struct site_totals) sites;
    uint64_t latencies[LATENCY_BUCKETS];
};

// Reads the totals of one function's source that has stopped.
void probe_totals_read(struct probe_totals *totals, const struct source *source,
                       const struct probed_function *function);
// Scales each site's samples in the profile to add up to them. Calls at a site that has no samples
// get a stack that is only `[truncated]`.
void probe_totals_settle(const struct probe_totals *totals, const struct source *source,
                         const struct probed_function *function, struct profile *profile);
uint64_t probe_totals_calls(const struct probe_totals *totals);
void probe_totals_free(struct probe_totals *totals);
