// Decides which functions a name means, and remembers the near misses.
#pragma once

#include "base/buffer.h"

#define MAX_SUGGESTIONS 5

struct name_match {
    const char *wanted;
    char *last_part; // without scopes and template arguments
    struct {
        char *name;
        size_t distance;
    } nearest[MAX_SUGGESTIONS];
};

// `wanted` is borrowed.
void name_match_init(struct name_match *match, const char *wanted);
void name_match_free(struct name_match *match);

// A quick test on a name without scopes: whether it is worth working out the whole name.
bool name_match_is_close(const struct name_match *match, const char *bare_name);
// A name matches as it is, and without its template arguments.
bool name_match_test(struct name_match *match, const char *name);
// Appends "a, b or c"; nothing if no name came close.
void name_match_suggest(const struct name_match *match, struct buffer *out);
