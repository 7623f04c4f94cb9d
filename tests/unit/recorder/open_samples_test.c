#include "unit.h"

#include "batches.h"
#include "recorder/open_samples.h"

// Each thread's totals when its wait begins.
#define CPU_TIME 40
#define QUEUE_TIME 500

static void open_at(struct open_samples *open, struct batch *batch, uint64_t id, uint64_t time,
                    uint64_t weight)
{
    struct sample_record record = {.time = time,
                                   .weight = {.open_id = id,
                                              .open_weight = weight,
                                              .open_cpu_time = CPU_TIME,
                                              .open_queue_time = QUEUE_TIME}};
    struct sample sample = {.record = &record};
    open_samples_place(open_samples_expect(open, &sample), &sample, batch,
                       add_plain_sample(batch, &record, "service", false));
}

static void note(struct open_samples *open, struct batch *batch, enum note_kind kind, uint64_t id,
                 uint64_t time)
{
    open_samples_note(open, batch,
                      &(struct sample_note){.time = time, .id = id, .kind = kind, .tag = 1});
}

static int64_t time_of(const struct batch *batch, uint64_t tag)
{
    int64_t sum = 0;
    for (size_t i = 0; i < batch->values.count; i++) {
        const struct batch_sample *sample = intern_bytes(&batch->samples, i);
        sum += sample->tag == tag ? batch->values.items[i].values[1] : 0;
    }
    int64_t in_moments = 0;
    VEC_FOREACH (moment, &batch->moments)
        in_moments += batch_sample(batch, moment->sample)->tag == tag ? moment->value : 0;
    assert_int_equal(in_moments, sum);
    return sum;
}

static void a_wait_is_split_between_batches_and_tags(UNUSED void **state)
{
    CLEANUP(open_samples_free) struct open_samples open = {0};
    CLEANUP(batch_freep) struct batch *first = batch_with_own_table(1);
    CLEANUP(batch_freep) struct batch *second = batch_with_own_table(2);
    open_at(&open, first, 7, 100, 1);
    open_samples_carry(
        &open, first, second,
        (struct batch_end){.time = 130, .ends_profile = true, .counts_unfinished = true});
    note(&open, second, NOTE_RETAG, 7, 150);
    note(&open, second, NOTE_END, 7, 155);
    note(&open, second, NOTE_END, 7, 900);
    assert_int_equal(time_of(first, 0), 30);
    assert_int_equal(time_of(second, 0), 20);
    assert_int_equal(time_of(second, 1), 5);
}

static void a_sweep_ends_the_weight_and_a_cancel_the_time(UNUSED void **state)
{
    CLEANUP(open_samples_free) struct open_samples open = {0};
    CLEANUP(batch_freep) struct batch *batch = batch_with_own_table(1);
    open_at(&open, batch, 7, 100, 8);
    note(&open, batch, NOTE_CERTAIN, 0, 110);
    open_at(&open, batch, 8, 110, 1);
    note(&open, batch, NOTE_END, 7, 200);
    note(&open, batch, NOTE_CANCEL, 8, 200);
    assert_int_equal(time_of(batch, 0), 8 * 10 + 90);
    assert_int_equal(open.by_id.count, 0);
}

static void a_wait_that_ended_unseen_lasts_until_its_thread_ran(UNUSED void **state)
{
    CLEANUP(open_samples_free) struct open_samples open = {0};
    CLEANUP(batch_freep) struct batch *batch = batch_with_own_table(1);
    open_at(&open, batch, 7, 100, 1);
    note(&open, batch, NOTE_LATE_END, 7, 200 - (CPU_TIME + 30));
    assert_int_equal(time_of(batch, 0), 70);
    // This one has run all the time since, so it never waited.
    open_at(&open, batch, 8, 100, 1);
    note(&open, batch, NOTE_LATE_END, 8, 200 - (CPU_TIME + 101));
    assert_int_equal(time_of(batch, 0), 70);
    assert_int_equal(open.by_id.count, 0);
}

static void the_time_on_a_run_queue_stands_in_for_an_unseen_wake_up(UNUSED void **state)
{
    const struct {
        enum note_kind kind;
        uint64_t time, woken_at, queued;
        int64_t runnable;
    } cases[] = {
        {NOTE_END, 200, 0, 30, 30},   {NOTE_LATE_END, 200 - CPU_TIME, 0, 30, 30},
        {NOTE_END, 200, 0, 0, 0},     {NOTE_END, 200, 0, 9000, 100},
        {NOTE_END, 200, 180, 15, 20},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(open_samples_free) struct open_samples open = {0};
        CLEANUP(batch_freep) struct batch *batch = batch_with_own_table(1);
        open_at(&open, batch, 7, 100, 1);
        if (cases[i].woken_at)
            note(&open, batch, NOTE_RETAG, 7, cases[i].woken_at);
        struct sample_note end = {.time = cases[i].time,
                                  .id = 7,
                                  .queue_time = QUEUE_TIME + cases[i].queued,
                                  .kind = cases[i].kind,
                                  .tag = 1};
        open_samples_note(&open, batch, &end);
        assert_int_equal(time_of(batch, 1), cases[i].runnable);
        assert_int_equal(time_of(batch, 0), 100 - cases[i].runnable);
    }
}

static void a_call_has_no_time_until_it_returns(UNUSED void **state)
{
    CLEANUP(open_samples_free) struct open_samples open = {0};
    CLEANUP(batch_freep) struct batch *first = batch_with_own_table(1);
    CLEANUP(batch_freep) struct batch *second = batch_with_own_table(2);
    open_at(&open, first, 7, 100, 1);
    open_samples_carry(&open, first, second, (struct batch_end){.time = 130, .ends_profile = true});
    note(&open, second, NOTE_END, 7, 150);
    assert_int_equal(time_of(first, 0), 0);
    assert_int_equal(time_of(second, 0), 50);
}

static void throttled_time_is_taken_out_of_the_wait_for_a_cpu(UNUSED void **state)
{
    CLEANUP(open_samples_free) struct open_samples open = {0};
    CLEANUP(batch_freep) struct batch *first = batch_with_own_table(1);
    CLEANUP(batch_freep) struct batch *second = batch_with_own_table(2);
    open_at(&open, first, 7, 100, 1);
    open_samples_note(
        &open, first,
        &(struct sample_note){.time = 110, .id = 7, .kind = NOTE_RETAG, .tag = WAIT_THROTTLED});
    open_samples_carry(
        &open, first, second,
        (struct batch_end){.time = 130, .ends_profile = true, .counts_unfinished = true});
    open_samples_note(
        &open, second,
        &(struct sample_note){.time = 200, .id = 7, .throttled_time = 80, .kind = NOTE_END});
    assert_int_equal(time_of(first, WAIT_THROTTLED), 20);
    assert_int_equal(time_of(second, WAIT_THROTTLED), 60);
    assert_int_equal(time_of(second, WAIT_RUNNABLE), 10);
}

static void a_waker_gets_all_of_the_sleep_however_late_it_is_unwound(UNUSED void **state)
{
    CLEANUP(open_samples_free) struct open_samples open = {0};
    CLEANUP(batch_freep) struct batch *first = batch_with_own_table(1);
    CLEANUP(batch_freep) struct batch *second = batch_with_own_table(2);
    CLEANUP(batch_freep) struct batch *third = batch_with_own_table(3);
    struct sample_record record = {.weight = {.tag = TAG_OF_WAKER, .open_id = 7}};
    struct sample waker = {.record = &record};
    open_at(&open, first, 7, 100, 1);
    open_samples_carry(&open, first, second,
                       (struct batch_end){.time = 130, .counts_unfinished = true});
    struct open_sample *woken = open_samples_expect(&open, &waker);
    note(&open, second, NOTE_RETAG, 7, 150);
    note(&open, second, NOTE_END, 7, 155);
    open_samples_carry(&open, second, third,
                       (struct batch_end){.time = 160, .counts_unfinished = true});
    open_samples_place(woken, &waker, third, add_plain_sample(third, &record, "waker", false));
    assert_int_equal(time_of(third, WAIT_SLEEPING), 50);
    assert_int_equal(time_of(third, WAIT_RUNNABLE), 5);
    VEC_FOREACH (moment, &third->moments) {
        size_t depth;
        batch_stack(third, batch_sample(third, moment->sample)->stack, &depth);
        assert_int_equal(depth, moment->span == 50 ? 3 : 1);
    }
    assert_null(open_samples_expect(&open, &waker));
}

static void starting_over_keeps_the_time_up_to_the_last_batch(UNUSED void **state)
{
    CLEANUP(open_samples_free) struct open_samples open = {0};
    CLEANUP(batch_freep) struct batch *first = batch_with_own_table(1);
    CLEANUP(batch_freep) struct batch *second = batch_with_own_table(2);
    open_at(&open, first, 7, 100, 1);
    open_samples_carry(&open, first, second,
                       (struct batch_end){.time = 130, .counts_unfinished = true});
    note(&open, second, NOTE_CANCEL_ALL, 0, 200);
    assert_int_equal(time_of(first, 0) + time_of(second, 0), 30);
}

static void no_wait_outlasts_the_recording(UNUSED void **state)
{
    CLEANUP(open_samples_free) struct open_samples open = {0};
    CLEANUP(batch_freep) struct batch *batch = batch_with_own_table(1);
    open_at(&open, batch, 7, 100, 2);
    batch->ends_at = 130;
    note(&open, batch, NOTE_RETAG, 7, 150);
    note(&open, batch, NOTE_END, 7, 155);
    open_at(&open, batch, 7, 160, 1);
    note(&open, batch, NOTE_END, 7, 170);
    assert_int_equal(time_of(batch, 0), 2 * 30);
    assert_int_equal(batch->moments.count, 1);
}

static void a_sleep_that_a_sweep_meets_counts_once_within_its_profile(UNUSED void **state)
{
    CLEANUP(open_samples_free) struct open_samples open = {0};
    CLEANUP(batch_freep) struct batch *first = batch_with_own_table(1);
    CLEANUP(batch_freep) struct batch *second = batch_with_own_table(2);
    open_at(&open, first, 7, 100, 8);
    open_samples_carry(
        &open, first, second,
        (struct batch_end){.time = 110, .ends_profile = true, .counts_unfinished = true});
    open_at(&open, second, 8, 120, 8);
    note(&open, second, NOTE_RETAG, 8, 121);
    note(&open, second, NOTE_ALWAYS_CERTAIN, 0, 130);
    struct sample_record found = {.time = 130,
                                  .weight = {.open_id = 9, .open_weight = 1, .open_since = 100}};
    struct sample sample = {.record = &found};
    open_samples_place(open_samples_expect(&open, &sample), &sample, second,
                       add_plain_sample(second, &found, "service", false));
    for (uint64_t id = 7; id <= 9; id++)
        note(&open, second, NOTE_END, id, 200);
    assert_int_equal(time_of(first, WAIT_SLEEPING), 8 * 10);
    assert_int_equal(time_of(second, WAIT_SLEEPING), 90 + 8 * 1 + 90);
    assert_int_equal(time_of(second, WAIT_RUNNABLE), 8 * 9 + 70);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_is_split_between_batches_and_tags),
        cmocka_unit_test(a_sweep_ends_the_weight_and_a_cancel_the_time),
        cmocka_unit_test(a_wait_that_ended_unseen_lasts_until_its_thread_ran),
        cmocka_unit_test(the_time_on_a_run_queue_stands_in_for_an_unseen_wake_up),
        cmocka_unit_test(a_sleep_that_a_sweep_meets_counts_once_within_its_profile),
        cmocka_unit_test(a_call_has_no_time_until_it_returns),
        cmocka_unit_test(throttled_time_is_taken_out_of_the_wait_for_a_cpu),
        cmocka_unit_test(a_waker_gets_all_of_the_sleep_however_late_it_is_unwound),
        cmocka_unit_test(starting_over_keeps_the_time_up_to_the_last_batch),
        cmocka_unit_test(no_wait_outlasts_the_recording),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
