// The samples of several sources and the kernel's sideband records, as one stream in time order.
// A sampler belongs to one thread, but for sampler_interrupt().
#pragma once

#include "sample/source.h"
#include "sample/stream.h"

struct sampler;

struct sampler_options {
    const pid_t *pids;
    size_t pid_count;
    bool no_children;
    const string_list *cgroups, *excluded_cgroups;
    const char *cpus; // NULL for all
    bool skip_isolated_cpus;
    bool allow_unsafe_kernel;
    bool continuous;
    bool wants_exec_paths; // in each record's `stack_end`
    bool dismisses;        // its consumer may dismiss processes
    bool is_narrowed;      // and keeps only some that it names
    int also_watched;      // a wait ends while this descriptor is readable; -1 for none
};

struct sampler_stats {
    struct capture_counters sources[MAX_SOURCES]; // by index, summed over the CPUs
    uint64_t cpus, buffer_bytes;
};

// Takes the sources, also on failure. Sampling has begun when this returns.
struct sampler *sampler_new(struct source *const *sources, size_t count,
                            const struct sampler_options *options, struct error *error);
void sampler_free(struct sampler *sampler);

// Sleeps until there is reason to drain, or the monotonic deadline.
// False if only `also_watched` ended the wait.
bool sampler_wait(struct sampler *sampler, uint64_t deadline);
// Ends the present wait, or else the next.
void sampler_interrupt(struct sampler *sampler);
const struct sample_stream *sampler_stream(struct sampler *sampler);
// The next drain brings the level of each process, from the sources with these bits for an index.
void sampler_ask_for_survey(struct sampler *sampler, uint32_t sources);
void sampler_stop(struct sampler *sampler);
struct sampler_stats sampler_stats(const struct sampler *sampler);
