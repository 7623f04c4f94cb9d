#include "runtime/jit/range_set.h"

// Adding one moves those after it.
#define MAX_RANGES 4096

void range_set_add(range_set *set, uint64_t start, uint64_t end)
{
    size_t first = COUNT_LEADING(i, set->count, set->items[i].end < start);
    size_t past = COUNT_LEADING(i, set->count, set->items[i].start <= end);
    if (first == past && set->count == MAX_RANGES) {
        first -= first == set->count;
        past = first + 1;
    }
    struct set_range joined = {start, end};
    if (first < past)
        joined = (struct set_range){MIN(start, set->items[first].start),
                                    MAX(end, set->items[past - 1].end)};
    vec_splice(set, first, past - first, &joined, 1);
}

bool range_set_holds(const range_set *set, uint64_t address)
{
    size_t before = COUNT_LEADING(i, set->count, set->items[i].start <= address);
    return before && address < set->items[before - 1].end;
}
