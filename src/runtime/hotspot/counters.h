// The JVM's counts of the events after which it may use the memory of code or of methods again.
// Most come from the performance counters that it keeps for jstat.
#pragma once

#include "runtime/hotspot/layout.h"

enum perf_counter {
    PERF_FULL_COLLECTIONS,
    PERF_CONCURRENT_PAUSES,
    PERF_FULL_COLLECTION_START,
    PERF_CONCURRENT_PAUSE_START,
    PERF_UNLOADED_CLASSES,
    PERF_SAFEPOINTS,
    PERF_UPTIME,
    PERF_COUNTER_COUNT,
};

// Zeroed at first, but for `sweep_count`.
struct counter_places {
    uint64_t sweep_count; // an address, or 0
    uint32_t entries;     // how many counters there were when these were looked up
    uint64_t addresses[PERF_COUNTER_COUNT];
};

struct jvm_counters {
    uint64_t read_from, read_until; // monotonic
    uint64_t collections;           // of the kinds that unload
    uint64_t unloaded_classes;
    uint64_t sweeps;
    uint64_t safepoints; // counted only if an agent may redefine classes
    // Nanoseconds since the JVM started, or 0 if unknown. The uptime lags by up to 50 ms.
    uint64_t uptime, last_collection;
    bool hides_sweeps;
    bool hides_collections; // some that unload classes, such as G1's concurrent ones in version 8
};

// Returns false if the process is gone.
bool jvm_counters_read(struct jvm_counters *counters, struct counter_places *places,
                       const struct jvm_layout *layout, struct remote *remote);
