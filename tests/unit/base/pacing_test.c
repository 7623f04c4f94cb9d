#include "base/pacing.h"

#include "unit.h"

static void waits_grow_with_each_failure_up_to_a_day(UNUSED void **state)
{
    struct backoff backoff = {0};
    backoff_fail(&backoff, SECOND, HOUR);
    assert_int_equal(backoff.until, HOUR + SECOND);
    backoff_fail(&backoff, SECOND, HOUR);
    assert_int_equal(backoff.until, HOUR + 8 * SECOND);
    for (int i = 0; i < 100; i++)
        backoff_fail(&backoff, SECOND, HOUR);
    assert_int_equal(backoff.until, HOUR + DAY);
}

static void a_debt_holds_work_to_its_share_after_a_burst(UNUSED void **state)
{
    struct debt debt = {0};
    int worked = 0;
    for (uint64_t now = HOUR; now < HOUR + 1000 * SECOND; now += SECOND) {
        if (!debt_exceeds(&debt, 30 * SECOND, now)) {
            debt_add(&debt, 5 * SECOND, now);
            worked++;
        }
    }
    assert_int_equal(worked, (1000 + 30) / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_grow_with_each_failure_up_to_a_day),
        cmocka_unit_test(a_debt_holds_work_to_its_share_after_a_burst),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
