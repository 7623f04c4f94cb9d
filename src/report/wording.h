// Amounts, shares and times as the reports write them.
#pragma once

#include "base/units.h"
#include "report/call_tree.h"

// Times and bytes are rounded, all else is exact. In a comparison the sign is always written.
struct short_text word_value(const struct call_tree *tree, int64_t value, bool with_sign);
struct short_text word_share(int64_t part, int64_t whole, bool with_sign);
// What shares are taken of: as in pprof, the base if there is one.
int64_t word_whole(const struct call_tree *tree, struct amount total);
// A string to free, not yet escaped: "cpu: 12.5s in 10s (1.25 CPUs), 2026-12-24 03:10:00 CET".
char *word_side(const struct call_tree *tree, enum side which, int64_t total);
// "2026-12-24 03:10:00 CET".
struct short_text word_moment(int64_t time);
// A string to free: "2026-12-24 03:10:00 to 03:20:00 CET".
char *word_span(int64_t start, int64_t end);
