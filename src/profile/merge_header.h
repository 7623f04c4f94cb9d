// The part of merging that is not about samples: types, times and comments.
#pragma once

#include "base/error.h"
#include "profile/coverage.h"

#define MERGE_COUNTER_COUNT 4

// A zeroed one is empty.
struct merge_header {
    bool has_types;
    VEC(size_t) columns; // for each of our sample types, its position in the current source
    struct coverage coverage;
    struct {
        bool seen;
        uint64_t sum;
    } counters[MERGE_COUNTER_COUNT];
};

void merge_header_free(struct merge_header *header);
// Fills `columns`.
int merge_header_match_types(struct merge_header *header, struct profile *result,
                             const struct profile *source, struct error *error);
void merge_header_add(struct merge_header *header, struct profile *result,
                      const struct profile *source);
void merge_header_finish(struct merge_header *header, struct profile *result);
