// The part of merging that is about levels. They are kept aside, by reading, until it is known
// which readings stand.
#pragma once

#include "profile/levels.h"

// In place of the result's sample, for one that is not copied.
#define MERGE_NO_SAMPLE UINT32_MAX

struct merge_reading;

// A zeroed one is empty.
struct merge_levels {
    VEC(size_t) columns; // the result's sample types that are levels
    VEC(struct merge_reading *) readings;
    uint32_t series;   // the present one, or 0
    bool has_replaced; // any reading
    bool has_outdated; // levels were left out for their time, and not for their place in a series
    bool has_undated;  // levels were simply added up
    // Of the present source; NULL for a reading that is undated or has been replaced.
    VEC(struct merge_reading *) present;
    reading_stamps stamps;
};

void merge_levels_free(struct merge_levels *levels);
size_t merge_levels_memory(const struct merge_levels *levels);
// Call it for each source, once the result has its types. False if the source has no levels, and
// the next two are not needed.
bool merge_levels_start(struct merge_levels *levels, const struct profile *result,
                        const struct profile *source, bool is_base);
// Takes the levels out of `values`, which are those of a source's sample in the result's order,
// unless they are to be added up. Say next which of the result's samples they belong to.
struct merge_reading *merge_levels_take(struct merge_levels *levels, const struct profile *source,
                                        size_t index, int64_t *values);
void merge_levels_place(struct merge_reading *reading, uint32_t sample);
// Puts the levels that stand into the result. True if that may have left samples with only zeros.
bool merge_levels_finish(struct merge_levels *levels, struct profile *result);
// Adds the comments that describe them, if they are needed.
void merge_levels_describe(const struct merge_levels *levels, struct profile *result);
