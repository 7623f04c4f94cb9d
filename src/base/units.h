// Numbers, durations, sizes and shares as people type and read them.
#pragma once

#include "base/error.h"

#define ONE_PERCENT 1000000ULL

// Decimal digits only, within [min, max].
int parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *out, struct error *error);
// "500ms", "1.5s", "1h30m", "7d"; a bare number means seconds. -EDOM for an ambiguous unit: "6M".
int parse_duration(const char *text, uint64_t *nanoseconds, struct error *error);
// "64K", "512M", "1G", "1.5GiB", "2Gi", in powers of 1024; a bare number means bytes.
int parse_size(const char *text, uint64_t *bytes, struct error *error);
// "1%", "0.25%", in parts of ONE_PERCENT.
int parse_percent(const char *text, uint64_t *parts, struct error *error);

// Returned by value, so that `format_size(n).text` can stand in an argument list.
struct short_text {
    char text[32];
};

// Exact, in the largest unit that divides the value; the parsers read it back.
struct short_text format_duration(uint64_t nanoseconds);
struct short_text format_size(uint64_t bytes);
struct short_text format_percent(uint64_t parts);
// Rounded for reading: "1.25s", "3.4K".
struct short_text format_rough_duration(uint64_t nanoseconds);
struct short_text format_rough_size(uint64_t bytes);
