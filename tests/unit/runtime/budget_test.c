#include "unit.h"

#include "runtime/budget.h"

#define LIMIT 1000

struct owner {
    struct cache_share share;
    size_t kept;
};

static void forget(void *context)
{
    struct owner *owner = context;
    assert_false(owner->share.is_in_use);
    assert_true(owner->kept);
    owner->kept = 0;
}

static void use(struct cache_budget *budget, struct owner *owner, size_t memory, uint64_t time)
{
    owner->share.owner = owner;
    owner->kept = memory;
    cache_budget_settle(budget, &owner->share, memory, time);
}

static void the_oldest_of_equals_goes_first(UNUSED void **state)
{
    struct cache_budget budget = {.limit = LIMIT, .forget = forget};
    struct owner first = {0}, second = {0}, third = {0};
    use(&budget, &first, 400, 1 * SECOND);
    use(&budget, &second, 400, 2 * SECOND);
    use(&budget, &first, 400, 3 * SECOND);
    use(&budget, &third, 400, 4 * SECOND);
    assert_true(first.kept && !second.kept && third.kept);
}

static void large_ones_that_take_turns_spare_a_small_one(UNUSED void **state)
{
    struct cache_budget budget = {.limit = LIMIT, .forget = forget};
    struct owner small = {0}, large[3] = {0};
    use(&budget, &small, 10, 0);
    for (size_t i = 1; i < 20; i++)
        use(&budget, &large[i % 3], 400, i * SECOND);
    assert_true(small.kept);
}

static void an_idle_one_goes_unless_it_is_in_use(UNUSED void **state)
{
    struct cache_budget budget = {.limit = LIMIT, .forget = forget};
    struct owner idle = {0}, suspended = {0}, recent = {0};
    use(&budget, &idle, 1, SECOND);
    use(&budget, &suspended, 1, SECOND);
    use(&budget, &recent, 1, MINUTE);
    suspended.share.is_in_use = true;
    cache_budget_sweep(&budget, MINUTE + MAX_IDLE_CACHE_TIME);
    assert_true(!idle.kept && suspended.kept && recent.kept);
    assert_int_equal(budget.memory, 2);
}

static void the_limit_holds_and_spares_those_in_use(UNUSED void **state)
{
    struct cache_budget budget = {.limit = LIMIT, .forget = forget};
    struct owner owners[30] = {0};
    uint64_t seed = 1;
    for (uint64_t time = 0; time < 20000; time++) {
        struct owner *owner = &owners[next_random(&seed) % ARRAY_SIZE(owners)];
        uint64_t choice = next_random(&seed) % 8;
        if (choice == 0) {
            cache_budget_remove(&budget, &owner->share);
            *owner = (struct owner){0};
        } else if (choice == 1) {
            owner->share.is_in_use = true;
        } else {
            use(&budget, owner, next_random(&seed) % 4 * 150, time + next_random(&seed) % 50);
        }
        size_t kept = 0;
        for (size_t i = 0; i < ARRAY_SIZE(owners); i++)
            kept += owners[i].kept;
        assert_int_equal(budget.memory, kept);
        assert_in_range(kept, 0, LIMIT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_oldest_of_equals_goes_first),
        cmocka_unit_test(large_ones_that_take_turns_spare_a_small_one),
        cmocka_unit_test(an_idle_one_goes_unless_it_is_in_use),
        cmocka_unit_test(the_limit_holds_and_spares_those_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
