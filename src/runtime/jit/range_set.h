// A bounded set of addresses. When it is full it grows coarser, and so holds more than was added.
#pragma once

#include "base/vec.h"

struct set_range {
    uint64_t start, end;
};
typedef VEC(struct set_range) range_set; // in order, and apart from each other

void range_set_add(range_set *set, uint64_t start, uint64_t end);
bool range_set_holds(const range_set *set, uint64_t address);
