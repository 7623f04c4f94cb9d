#include "worker/client/fair_queue.h"

#include "base/clock.h"
#include "unit.h"

static struct turn *start_next(struct fair_queue *queue, uint64_t now)
{
    struct turn *turn = fair_queue_next(queue, now, &(uint64_t){0});
    if (turn)
        fair_queue_start(queue, turn, now);
    return turn;
}

static void add_all(struct fair_queue *queue, struct turn *turns, size_t count, uint64_t now)
{
    for (size_t i = 0; i < count; i++)
        fair_queue_add(queue, &turns[i], now);
}

static void a_newcomer_goes_before_the_queue_of_an_account_that_was_served(UNUSED void **state)
{
    CLEANUP(fair_queue_free) struct fair_queue queue = {0};
    struct turn turns[] = {{.account = 1, .file = 1},
                           {.account = 1, .file = 2},
                           {.account = 1, .file = 3},
                           {.account = 2, .file = 4}};
    add_all(&queue, turns, ARRAY_SIZE(turns), 0);
    static const size_t order[] = {0, 3, 1, 2};
    for (size_t i = 0; i < ARRAY_SIZE(order); i++) {
        assert_ptr_equal(start_next(&queue, i * MILLISECOND), &turns[order[i]]);
        fair_queue_finish(&queue, &turns[order[i]], (i + 1) * MILLISECOND);
    }
    assert_null(start_next(&queue, SECOND));
}

static void two_slow_accounts_leave_a_worker_for_the_others(UNUSED void **state)
{
    CLEANUP(fair_queue_free) struct fair_queue queue = {0};
    struct turn slow[8], other = {.account = 3, .file = 100};
    for (size_t i = 0; i < ARRAY_SIZE(slow); i++)
        slow[i] = (struct turn){.account = 1 + i / 4, .file = 1 + i};
    add_all(&queue, slow, ARRAY_SIZE(slow), 0);
    assert_ptr_equal(start_next(&queue, 0), &slow[0]);
    assert_ptr_equal(start_next(&queue, 0), &slow[1]);
    assert_ptr_equal(start_next(&queue, 0), &slow[4]);
    assert_null(start_next(&queue, 0));
    fair_queue_add(&queue, &other, SECOND);
    assert_ptr_equal(start_next(&queue, SECOND), &other);
}

static void the_last_worker_is_not_for_an_account_that_was_slow(UNUSED void **state)
{
    CLEANUP(fair_queue_free) struct fair_queue queue = {0};
    struct turn turns[FAIR_QUEUE_WORKERS];
    for (size_t i = 0; i < ARRAY_SIZE(turns); i++) {
        turns[i] = (struct turn){.account = 1 + i, .file = 1 + i};
        fair_queue_add(&queue, &turns[i], 0);
        assert_ptr_equal(start_next(&queue, 0), &turns[i]);
    }
    fair_queue_finish(&queue, &turns[0], 3 * SECOND);
    fair_queue_add(&queue, &turns[0], 3 * SECOND);
    assert_null(start_next(&queue, 3 * SECOND));
    assert_ptr_equal(start_next(&queue, MINUTE), &turns[0]);
}

static void one_worker_at_a_time_reads_a_file(UNUSED void **state)
{
    CLEANUP(fair_queue_free) struct fair_queue queue = {0};
    struct turn turns[] = {
        {.account = 1, .file = 1}, {.account = 2, .file = 1}, {.account = 2, .file = 2}};
    add_all(&queue, turns, ARRAY_SIZE(turns), 0);
    assert_ptr_equal(start_next(&queue, 0), &turns[0]);
    assert_ptr_equal(start_next(&queue, 0), &turns[2]);
    assert_null(start_next(&queue, 0));
    assert_ptr_equal(fair_queue_withdraw(&queue, 1), &turns[1]);
    assert_null(fair_queue_withdraw(&queue, 0));
}

static void accounts_that_have_gone_are_forgotten(UNUSED void **state)
{
    CLEANUP(fair_queue_free) struct fair_queue queue = {0};
    for (uint64_t i = 1; i < 10000; i++) {
        struct turn turn = {.account = i, .file = i};
        fair_queue_add(&queue, &turn, i * SECOND);
        fair_queue_finish(&queue, start_next(&queue, i * SECOND), i * SECOND + MILLISECOND);
    }
    assert_true(queue.accounts.count < 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_newcomer_goes_before_the_queue_of_an_account_that_was_served),
        cmocka_unit_test(two_slow_accounts_leave_a_worker_for_the_others),
        cmocka_unit_test(the_last_worker_is_not_for_an_account_that_was_slow),
        cmocka_unit_test(one_worker_at_a_time_reads_a_file),
        cmocka_unit_test(accounts_that_have_gone_are_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
