// Samples of the calls of functions, from probes on all of their sites. A sample's tag is its site.
#pragma once

#include "event_types.h"
#include "sample/source.h"
#include "site/sites.h"
#include "site/spec.h"

// The labels that name a sample's function and its site.
#define PROBE_LABEL "probe"
#define PROBE_SITE_LABEL "site"
// Each has programs of its own to verify, and a table of open calls that takes 7 MiB in the kernel.
#define MAX_PROBED_FUNCTIONS 16

struct probed_function {
    const char *name;          // unlike that of the others
    struct probe_sites *sites; // those where the kernel refuses a probe are marked as it attaches
    int file;                  // or -1 for the kernel
    enum probe_mode mode;
    uint64_t slower_than; // if not 0, it gives no samples, but a note of each longer call
};

// The source has a part for each function. The functions must outlive it.
struct source *probe_source_new(const struct probed_function *functions, size_t count,
                                struct error *error);
const struct source *probe_source_part(const struct source *source, size_t function);

// These take one part. Totals are counted for every call, whether its stack was captured or not.
const char *probe_source_site_label(const struct source *part, uint32_t site);
struct site_totals probe_source_totals(const struct source *part, uint32_t site);
void probe_source_latencies(const struct source *part, uint64_t counts[LATENCY_BUCKETS]);
