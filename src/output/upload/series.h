// Backends keep a series for each set of labels. This gives a profile the label sets that make
// good series, and stacks that the backend takes whole.
#pragma once

#include "base/quota.h"
#include "profile/profile.h"

// Stands for the middle of a stack that is too deep for the backend.
#define SERIES_SHORTENED_FRAME "[shortened]"
// Pyroscope takes 30, and adds some of its own.
#define SERIES_MAX_LABELS 25
// Of a key and of a value: Pyroscope's limit for a key, and half of that for a value.
#define SERIES_MAX_LABEL_LENGTH 1024

// Which ids of a span a backend takes without making a series for each.
enum link_ids {
    LINK_NO_ID,
    LINK_SPAN_ID, // and the trace's, if it is among the extra labels
    LINK_BOTH_IDS,
};

struct series_rules {
    const string_list *extra_labels; // labels of processes or programs to keep all the same
    enum link_ids link_ids;          // the others are dropped
    bool plain_keys;                 // only as Prometheus spells them
    size_t max_depth;                // 0 for no limit
    struct quota *instances;         // as in instances.h; it lasts from one profile to the next
    bool is_repeat;                  // the profile has been counted there
};

// Afterwards every label is a text, every set has a service_name, and samples that have become
// alike are one. A file has the same addresses wherever it was loaded. Totals and offsets in
// files stay the same.
void series_shape(struct profile *profile, const struct series_rules *rules);
// Backends name a kind of profile after its period type, so it must be there and stay the same.
// Only CPU samples have a period that a reader needs; the others get 1.
void series_settle_period(struct profile *profile);
// The metric of the profile's kind, or "other".
const char *series_metric_name(const struct profile *profile);
// Whether a backend can work the profile's time out from its count and its period.
bool series_is_periodic(const struct profile *profile);
// Whether its period type is sent as it is: that of CPU time, or one that names an event.
bool series_keeps_period(const struct profile *profile);
