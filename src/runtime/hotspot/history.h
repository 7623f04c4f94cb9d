// Decides whether what is read from a JVM now also held when a sample was taken. Code and methods
// on a stack are alive, so only a release that begins after the sample can put others in their
// place.
#pragma once

#include "runtime/hotspot/counters.h"

// For one kind of memory.
struct releases {
    uint64_t count;   // of the times that some of it may have been released
    uint64_t last_at; // monotonic; no earlier than the start of the last release
};

// Zeroed at first.
struct jvm_history {
    struct jvm_counters last;
    struct releases code, methods;
    uint64_t unloadings; // no fewer than the times that classes were unloaded
    bool was_collecting; // at the last note, perhaps
    uint64_t started_by, collected_by, swept_by; // monotonic, or 0
};

void jvm_history_note(struct jvm_history *history, const struct jvm_counters *counters);

// Whether a reading that was made before the last note holds for a sample of this time.
static inline bool releases_allow(const struct releases *releases, uint64_t time)
{
    return time >= releases->last_at;
}

// A reading made for one sample serves later ones while this stays the same. It is never 0. What is
// read for a sample from before a release may be a leftover, so it does not serve those after it.
static inline uint64_t releases_epoch(const struct releases *releases, uint64_t time)
{
    return 1 + 2 * releases->count + releases_allow(releases, time);
}

// The same, if the JVM could not be read since the sample, which is the lot of its last ones: 0
// unless it had been calm until shortly before.
uint64_t jvm_history_epoch(const struct jvm_history *history, const struct releases *releases,
                           uint64_t time);
