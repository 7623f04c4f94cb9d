// Chooses samples by their labels and by the functions on their stacks.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

struct filter;

// `conditions` read KEY=VALUE. A sample must meet one condition of each key; an empty value
// stands for a missing label. `focus` is an extended regular expression, a function's title
// such as "parse [a.py]", or NULL.
struct filter *filter_new(const string_list *conditions, const char *focus, struct error *error);
void filter_free(struct filter *filter);
DEFINE_CLEANUP(struct filter *, filter_free)

// Call this before asking about the samples of another profile.
void filter_start(struct filter *filter, const struct profile *profile);
bool filter_keeps(struct filter *filter, const struct profile *profile, size_t sample);
