// What `profd record --probe` tells the person about sites and latencies, on standard error.
#pragma once

#include "recorder/probe_totals.h"
#include "worker/client/probe_target.h"

// `is_thinned` if the stacks of some calls were not captured.
void probe_show_summary(const struct probe_target *target, const char *name,
                        const struct probe_totals *totals, bool is_thinned, uint64_t duration);
// Says in the profile what was probed, and which sites are approximate.
void probe_add_comments(const struct probe_target *target, const struct source *source,
                        struct profile *profile);
