// Moments as people type them.
#pragma once

#include "base/error.h"

// Reads "now", "1h" (ago), "03:10", "yesterday 03:10", "2026-12-24 03:10", RFC 3339 and "@SECONDS",
// in local time unless a zone is given. All times are nanoseconds since the epoch. A bare time of
// day is its first occurrence after `after`, or if that is 0, its latest up to `now`.
int parse_when(const char *text, uint64_t now, uint64_t after, uint64_t *out, struct error *error);
// Whether the text is a bare time of day.
bool when_is_time_of_day(const char *text);
