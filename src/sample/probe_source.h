// Samples of a function's calls, from probes on all of its sites. A sample's tag is its site.
#pragma once

#include "event_types.h"
#include "sample/source.h"
#include "site/sites.h"
#include "site/spec.h"

// The label that names a sample's site.
#define PROBE_SITE_LABEL "site"

// `file` is the file to probe, or -1 for the kernel. It and the sites must outlive the source.
// Sites where the kernel refuses a probe are marked as it attaches.
struct source *probe_source_new(struct probe_sites *sites, int file, enum probe_mode mode,
                                struct error *error);

// Counted for every call, whether its stack was captured or not.
struct site_totals probe_source_totals(const struct source *source, uint32_t site);
void probe_source_latencies(const struct source *source, uint64_t counts[LATENCY_BUCKETS]);
