#include "symbol/ranges.h"

#include "unit.h"

#define RANGE_COUNT 40
#define BASE 0x7f00ffffff00

static uint64_t matches_by_scan(const struct range *all, uint64_t address)
{
    uint64_t found = 0;
    for (size_t i = 0; i < RANGE_COUNT; i++)
        found |= (uint64_t)(address - all[i].start < all[i].size) << i;
    return found;
}

static void search_finds_every_match_and_a_span_that_shares_them(UNUSED void **state)
{
    for (uint64_t round = 0, seed = 1; round < 50; round++) {
        struct range all[RANGE_COUNT];
        struct ranges ranges = {0};
        for (uint32_t i = 0; i < RANGE_COUNT; i++) {
            all[i].start = BASE + next_random(&seed) % 1000;
            all[i].size = next_random(&seed) % (i % 8 ? 20 : 300);
            ranges_add(&ranges, all[i].start, all[i].size, i);
        }
        ranges_sort(&ranges);
        for (uint64_t address = BASE - 5; address < BASE + 1400; address++) {
            struct span span = {BASE - 10, BASE + 1410};
            struct range_search search = ranges_search(&ranges, address, &span);
            uint64_t found = 0;
            for (const struct range *range; (range = ranges_next(&search));)
                found |= 1ULL << range->value;
            assert_int_equal(found, matches_by_scan(all, address));
            assert_in_range(address, span.start, span.end - 1);
            for (uint64_t other = span.start; other < span.end; other++)
                assert_int_equal(found, matches_by_scan(all, other));
        }
        ranges_free(&ranges);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(search_finds_every_match_and_a_span_that_shares_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
