// The functions that `profd record --probe` names.
#pragma once

#include "recorder/probe_totals.h"
#include "worker/client/probe_target.h"

// A zeroed one is empty. The lists run alike.
struct record_probes {
    VEC(struct probe_target *) targets;
    VEC(struct probed_function) functions;
    VEC(struct probe_totals) totals; // once settled
};

void record_probes_free(struct record_probes *probes);
// Finds the sites. `slower_than` may be 0. `specs` must outlive `probes`.
int record_probes_open(struct record_probes *probes, const string_list *specs, uint64_t slower_than,
                       const string_list *debug_dirs, struct error *error);
// For a source that has stopped: fits its profile to the exact totals, and says what was probed.
void record_probes_settle(struct record_probes *probes, const struct source *source,
                          struct profile *profile);
// `captured` is the number of calls whose stacks are in the profile.
void record_probes_show(const struct record_probes *probes, uint64_t captured,
                        const struct profile *profile);
