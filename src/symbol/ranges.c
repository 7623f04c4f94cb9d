#include "symbol/ranges.h"

#define DIGIT_BITS 8
#define DIGIT_COUNT (1 << DIGIT_BITS)

void ranges_free(struct ranges *ranges)
{
    vec_free(&ranges->all);
    free(TAKE_PTR(ranges->reach));
}

void ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint32_t value)
{
    if (size && size <= UINT32_MAX && start + size > start)
        vec_push(&ranges->all, (struct range){start, size, value});
}

static void sort_by_digit(const struct range *from, struct range *to, size_t count, unsigned shift)
{
    size_t places[DIGIT_COUNT] = {0}, total = 0;
    for (size_t i = 0; i < count; i++)
        places[(from[i].start >> shift) % DIGIT_COUNT]++;
    for (size_t digit = 0; digit < DIGIT_COUNT; digit++) {
        total += places[digit];
        places[digit] = total - places[digit];
    }
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].start >> shift) % DIGIT_COUNT]++] = from[i];
}

// A radix sort: the daemon indexes large symbol tables again and again, and qsort() would take a
// whole interval's CPU budget for one of them.
void ranges_sort(struct ranges *ranges)
{
    size_t count = ranges->all.count;
    if (!count)
        return;
    struct range *items = xreallocarray(ranges->all.items, count, sizeof(*items));
    struct range *spare = xreallocarray(NULL, count, sizeof(*items));
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++)
        varying |= items[i].start ^ items[0].start;
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((varying >> shift) % DIGIT_COUNT == 0)
            continue;
        struct range *sorted = spare;
        sort_by_digit(items, sorted, count, shift);
        spare = items;
        items = sorted;
    }
    free(spare);
    ranges->all.items = items;
    ranges->all.capacity = count;

    ranges->reach = xreallocarray(ranges->reach, count, sizeof(*ranges->reach));
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        end = MAX(end, items[i].start + items[i].size);
        ranges->reach[i] = end - items[i].start;
    }
}

struct range_search ranges_search(const struct ranges *ranges, uint64_t address, struct span *span)
{
    size_t before = COUNT_LEADING(i, ranges->all.count, ranges->all.items[i].start <= address);
    if (span && before < ranges->all.count)
        span_cut(span, address, ranges->all.items[before].start);
    return (struct range_search){ranges, address, before, span};
}

const struct range *ranges_next(struct range_search *search)
{
    for (; search->next; search->next--) {
        const struct range *range = &search->ranges->all.items[search->next - 1];
        uint32_t reach = search->ranges->reach[search->next - 1];
        uint64_t distance = search->address - range->start;
        if (search->span)
            span_narrow(search->span, search->address, range->start,
                        distance >= reach ? reach : range->size);
        if (distance >= reach)
            break;
        if (distance < range->size) {
            search->next--;
            return range;
        }
    }
    return NULL;
}
