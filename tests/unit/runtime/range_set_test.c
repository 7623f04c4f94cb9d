#include "unit.h"

#include "runtime/jit/range_set.h"

static void a_set_holds_what_was_added_and_more_only_when_full(UNUSED void **state)
{
    enum {
        SIZE = 1 << 18
    };
    static bool is_added[SIZE];
    AUTO_FREE range_set set = {0};
    uint64_t seed = 1;
    for (int count = 1; count <= 20000; count++) {
        uint64_t start = next_random(&seed) % (SIZE - 8), size = 1 + next_random(&seed) % 8;
        range_set_add(&set, start, start + size);
        memset(is_added + start, true, size);
        for (uint64_t at = 0; at < SIZE && count == 4000; at++)
            assert_int_equal(range_set_holds(&set, at), is_added[at]);
    }
    for (uint64_t at = 0; at < SIZE; at++)
        assert_true(!is_added[at] || range_set_holds(&set, at));
    assert_in_range(set.count, 1000, 4096);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_set_holds_what_was_added_and_more_only_when_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
