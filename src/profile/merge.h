// Adds profiles together, or copies a part of one. Only what the copied samples use is copied.
//
// Two mappings are one if they agree in build ID, file name and file offset, wherever they were
// loaded; two locations are one if they agree in mapping, offset and lines. The result starts at
// the earliest time, and lasts for as long as any source covers. Equal comments are kept once,
// and the counts of lost, truncated and thinned samples are added up.
//
// Levels (levels.h) are not added up over time. A reading replaces those of its host that ended
// before its interval began, if it is of the whole host or of the same targets. Of other readings,
// each process counts in its latest. So neither the order of the sources matters, nor how they were
// merged before. Levels that name no host are added up.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

// All of it is optional, and borrowed for as long as the merger lives.
struct merge_options {
    bool (*keep_sample)(const struct profile *source, size_t sample, void *context);
    void *context;
    const char *const *dropped_labels; // keys, ending with NULL
    const char *const *kept_labels;    // if set, all other keys are dropped
    // If set, the labels that programs have set are dropped, but for those with these keys.
    const char *const *kept_program_labels;
    bool drops_addresses;       // and line numbers, wherever a location has a name
    bool subtracts_only_levels; // the base is where the other sources started from
    bool keeps_moments;         // if all sources have them, and none is a base
};

struct merger;

struct merger *merger_new(const struct merge_options *options);
void merger_free(struct merger *merger);
DEFINE_CLEANUP(struct merger *, merger_free)

// The first source sets the sample types. One that lacks any of them is refused, with no effect.
int merger_add(struct merger *merger, const struct profile *source, struct error *error);
// The same with the values negated and PROFILE_BASE_LABEL set, and without times and comments.
int merger_subtract(struct merger *merger, const struct profile *source, struct error *error);
// The sources from here to the series' end or the next start are one recorder's, in order: each
// replaces the levels of those before it and of no others, whatever its clock and its host's name
// say.
void merger_start_series(struct merger *merger);
void merger_end_series(struct merger *merger);
size_t merger_memory(const struct merger *merger);
// Hands the result over. After this the merger takes no more sources.
struct profile *merger_finish(struct merger *merger);
// Once it has finished: whether it left out levels for later ones, other than within a series.
bool merger_left_out_levels(const struct merger *merger);

// A merge of one source.
struct profile *profile_copy(const struct profile *source, const struct merge_options *options);
