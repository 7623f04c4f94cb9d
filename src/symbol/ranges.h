// Finds the ranges that hold an address, among ranges that may nest or overlap. A zeroed index is
// empty. Add all ranges, sort once, then search.
#pragma once

#include "symbol/frame.h"

struct range {
    uint64_t start;
    uint32_t size;
    uint32_t value;
};

struct ranges {
    VEC(struct range) all;
    uint32_t *reach; // how far past a range's start it or an earlier one ends
};

struct range_search {
    const struct ranges *ranges;
    uint64_t address;
    size_t next;
    struct span *span;
};

void ranges_free(struct ranges *ranges);
// Ranges that are empty or longer than 4 GiB are no code, and are left out.
void ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint32_t value);
void ranges_sort(struct ranges *ranges);

// Once the search has run out, `span` is narrowed to the addresses that have the same matches.
// It may be NULL.
struct range_search ranges_search(const struct ranges *ranges, uint64_t address, struct span *span);
// The next match, or NULL. Later starts come first, and of equal ones the last that was added.
const struct range *ranges_next(struct range_search *search);
