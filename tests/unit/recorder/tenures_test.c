#include "unit.h"

#include "base/clock.h"
#include "recorder/tenures.h"

#define ADDRESS 0x1000

// 0 for none.
static uint32_t name_at(const struct tenures *tenures, uint64_t first, uint64_t last)
{
    const struct tenure *found = tenures_find(tenures, ADDRESS, first, last, 60);
    return found ? found->name : 0;
}

static struct tenures three_tasks(void)
{
    struct tenures tenures = {0};
    for (uint32_t name = 1; name <= 3; name++) {
        tenures_end(&tenures, ADDRESS, 20ULL * name - 20);
        tenures_begin(&tenures, ADDRESS, (struct tenure){.from = 20ULL * name - 10, .name = name});
    }
    return tenures;
}

static void an_instant_has_a_task_only_between_two_polls_that_saw_it(UNUSED void **state)
{
    CLEANUP(tenures_free) struct tenures tenures = three_tasks();
    static const uint32_t expected[] = {0, 1, 0, 2, 0, 3, 0};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_int_equal(name_at(&tenures, 10 * i + 5, 10 * i + 5), expected[i]);
    assert_null(tenures_find(&tenures, ADDRESS + 8, 15, 15, 60));
}

static void a_thread_that_slept_through_a_poll_has_the_task_that_it_saw(UNUSED void **state)
{
    CLEANUP(tenures_free) struct tenures tenures = three_tasks();
    assert_int_equal(name_at(&tenures, 25, 29), 0);
    assert_int_equal(name_at(&tenures, 25, 30), 2);
    assert_int_equal(name_at(&tenures, 45, 100), 3);
}

static void those_that_ended_long_ago_are_forgotten(UNUSED void **state)
{
    CLEANUP(tenures_free) struct tenures tenures = three_tasks();
    for (uint64_t time = 3 * SECOND; time <= 6 * SECOND; time += 3 * SECOND) {
        assert_int_equal(name_at(&tenures, 15, 15), 1);
        tenures_begin(&tenures, ADDRESS + 8, (struct tenure){.from = time});
        tenures_end(&tenures, ADDRESS + 8, time);
    }
    assert_int_equal(name_at(&tenures, 15, 15), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_instant_has_a_task_only_between_two_polls_that_saw_it),
        cmocka_unit_test(a_thread_that_slept_through_a_poll_has_the_task_that_it_saw),
        cmocka_unit_test(those_that_ended_long_ago_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
