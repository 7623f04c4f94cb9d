// The ids of a span link a sample to its trace. Unlike other labels, they must not make a series.
#pragma once

#include "base/trace_id.h"
#include "profile/profile.h"

// An id that is missing is all zeros.
struct link {
    uint8_t trace_id[TRACE_ID_SIZE], span_id[SPAN_ID_SIZE];
};

bool link_is_label(const struct profile *profile, const struct profile_label *label);
// Returns whether the label set has either id.
bool link_of(const struct profile *profile, uint32_t label_set, struct link *link);

// A profile's series: its label sets without their links.
struct series_index {
    struct intern labels;    // arrays of struct profile_label
    VEC(uint32_t) of_set;    // the series of each label set
    VEC(uint32_t) first_set; // of each series
};

struct series_index series_index_of(const struct profile *profile);
void series_index_free(struct series_index *index);

static inline const struct profile_label *series_labels(const struct series_index *index,
                                                        uint32_t series, size_t *count)
{
    *count = intern_size(&index->labels, series) / sizeof(struct profile_label);
    return intern_bytes(&index->labels, series);
}
