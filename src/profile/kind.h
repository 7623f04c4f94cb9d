// The kinds of profile that profd records. A new kind is a name here and a row in kind.c; to be
// recorded it also needs a source, which has a row in recorder/sources.c.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum profile_kind {
    KIND_CPU,
    KIND_OFF_CPU,
    KIND_PROBE,
    KIND_MEMORY,
    KIND_OOM, // what one process held when the OOM killer ended it; it has no source of its own
    KIND_HEAP,
    KIND_EVENT,
    KIND_WALL,
    KIND_COUNT,
};

// A bit for each kind.
typedef uint32_t kind_set;
#define KIND_BIT(kind) ((kind_set)1 << (kind))
#define ALL_KINDS (KIND_BIT(KIND_COUNT) - 1)
#define FOR_EACH_KIND(kind, set)                                                                   \
    for (enum profile_kind kind = 0; (kind) < KIND_COUNT; (kind)++)                                \
        if ((set)&KIND_BIT(kind))

// It goes on with the name of the event that a profile counts.
#define KIND_EVENT_COMMENT "event: "

// Heap profiles have this many.
#define MAX_KIND_VALUES 4

struct kind_value {
    const char *type, *unit;
};

struct kind {
    const char *name; // in file names, parameters and metric labels; it has no '_'
    struct kind_value values[MAX_KIND_VALUES]; // the sample types in order; the rest are zero
    size_t main_value;                         // the one that graphs show
    const char *metric;                        // what backends call it; they add up namesakes
    const char *if_empty;                      // advice for a recording without samples
    bool is_periodic;                          // the main value is the first one times the period
    bool is_stored;                            // a daemon can record it
    // The first half of its values are growth, and the second what is held at the profile's end.
    bool has_levels;
    struct kind_value period_type; // if it is not the main value's
    const char *caveat;            // for wherever it is shown; its profiles have it as a comment
};

extern const struct kind KINDS[KIND_COUNT];

size_t kind_value_count(const struct kind *kind);
// Gives a new profile the kind's sample types and period type.
void kind_describe(const struct kind *kind, struct profile *profile);
// Says which event a profile of KIND_EVENT counts. Its period type then differs from that of other
// events, which keeps them apart in pprof and in backends.
void kind_name_event(struct profile *profile, const char *event);
// That event, or NULL.
const char *kind_event_of(const struct profile *profile);
// Fails if the profile counts another event than `event`, which may be NULL.
int kind_check_event(const struct profile *profile, const char *event, struct error *error);
const char *kind_main_type(enum profile_kind kind);
// The kind that has all of the profile's sample types, or NULL, as for many of other profilers.
const struct kind *kind_of(const struct profile *profile);
// Finds a kind that `is_stored` by its name.
int kind_parse_stored(const char *name, enum profile_kind *kind, struct error *error);
