#include "unit.h"

#include "base/clock.h"
#include "profile/merge.h"
#include "profile/moments.h"
#include "profile/pprof.h"
#include "profile/slice.h"

#define AUTO_PROFILE CLEANUP(profile_freep) struct profile
#define MS ((int64_t)MILLISECOND)
#define START (1800000000 * (int64_t)SECOND)
#define SPAN_TICK 10000
#define STACKS 20

static const struct merge_options WITH_MOMENTS = {.keeps_moments = true};

static struct profile *new_profile(int64_t start, int64_t duration)
{
    struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    profile_add_sample_type(profile, "wall", "nanoseconds");
    profile->period_type = profile->sample_types.items[1];
    profile->time_nanos = start;
    profile->duration_nanos = duration;
    profile->has_moments = true;
    for (uint64_t address = 1; address <= STACKS; address++)
        profile_add_location(profile, 0, address);
    return profile;
}

static struct profile_moment moment_of(int64_t time, int64_t span, int64_t count, int64_t value)
{
    return (struct profile_moment){.time = time, .span = span, .count = count, .value = value};
}

// `stack` is from 1 to STACKS. The labels make a file put the samples in another order.
static void add(struct profile *profile, uint32_t stack, struct profile_moment moment)
{
    struct profile_label label = {.key = profile_add_string(profile, "kind"),
                                  .number = 1 + stack % 3};
    struct profile_sample sample = {profile_add_stack(profile, &stack, 1),
                                    profile_add_label_set(profile, &label, 1)};
    moment.sample = profile_add_sample(profile, sample, (int64_t[]){moment.count, moment.value});
    profile_add_moment(profile, moment);
}

static uint64_t stack_of(const struct profile *profile, size_t sample)
{
    size_t depth;
    const uint32_t *stack = profile_stack(profile, profile_sample(profile, sample)->stack, &depth);
    return profile_location(profile, *stack)->address;
}

// Of all stacks if `stack` is 0.
static int64_t total(const struct profile *profile, uint64_t stack, size_t type)
{
    int64_t sum = 0, in_moments = 0;
    for (size_t i = 0; i < profile_sample_count(profile); i++)
        sum += !stack || stack_of(profile, i) == stack ? profile_values(profile, i)[type] : 0;
    VEC_FOREACH (moment, &profile->moments) {
        if (!stack || stack_of(profile, moment->sample) == stack)
            in_moments += type ? moment->value : moment->count;
    }
    if (profile->has_moments)
        assert_int_equal(in_moments, sum);
    return sum;
}

static struct profile *slice_of(const struct profile *profile, int64_t from, int64_t to)
{
    struct profile *slice = profile_copy(profile, &WITH_MOMENTS);
    profile_cut(slice, from, to);
    return slice;
}

static struct profile *through_a_file(const struct profile *profile)
{
    AUTO_BUFFER bytes = {0};
    pprof_encode(profile, true, &bytes);
    return pprof_decode(bytes.data, bytes.size, NULL);
}

// Three threads that run and wait in turn. The stacks change with each fifth of the time.
static struct profile *random_profile(uint64_t seed, size_t count)
{
    struct profile *profile = new_profile(START, 0);
    int64_t now[3] = {0};
    for (size_t i = 0; i < count; i++) {
        struct profile_moment moment = {.time = now[i % 3] + 1 + next_random(&seed) % 100000,
                                        .count = 1 << next_random(&seed) % 3,
                                        .tid = 100 + i % 3};
        if (next_random(&seed) % 3)
            moment.span = 1 + next_random(&seed) % (100 << next_random(&seed) % 14);
        moment.value = moment.count * (moment.span ?: 50000);
        now[i % 3] = moment.time + moment.span;
        profile->duration_nanos = MAX(profile->duration_nanos, now[i % 3] + 1);
        add(profile, 1 + i * 5 / count * 4 + next_random(&seed) % 4, moment);
    }
    return profile;
}

static void check_that_spans_do_not_overlap(struct profile *profile)
{
    vec_sort(&profile->moments, moment_compare);
    const struct profile_moment *last = NULL;
    VEC_FOREACH (moment, &profile->moments) {
        if (moment->span && last && last->tid == moment->tid)
            assert_true(last->time + last->span <= moment->time);
        last = moment->span ? moment : last;
    }
}

static void a_file_keeps_each_moment_to_a_tick(UNUSED void **state)
{
    AUTO_PROFILE *profile = random_profile(1, 3000);
    AUTO_PROFILE *read = through_a_file(profile);
    assert_true(read->has_moments);
    assert_int_equal(read->moments.count, profile->moments.count);
    vec_sort(&profile->moments, moment_compare);
    for (size_t i = 0; i < read->moments.count; i++) {
        struct profile_moment was = profile->moments.items[i], is = read->moments.items[i];
        assert_int_equal(stack_of(read, is.sample), stack_of(profile, was.sample));
        assert_int_equal(is.tid, was.tid);
        assert_int_equal(is.count, was.count);
        assert_int_equal(!is.span, !was.span);
        assert_true(llabs(is.time - was.time) < SPAN_TICK && llabs(is.span - was.span) < SPAN_TICK);
        assert_true(llabs(is.value - was.value) < was.count * SPAN_TICK + was.value / 20);
    }
    for (uint64_t stack = 1; stack <= STACKS; stack++)
        assert_int_equal(total(read, stack, 1), total(profile, stack, 1));
    check_that_spans_do_not_overlap(read);
}

static void a_timers_samples_are_worth_exactly_their_period(UNUSED void **state)
{
    AUTO_PROFILE *profile = new_profile(START, SECOND);
    profile->period = 10101010;
    for (int64_t i = 0; i < 99; i++)
        add(profile, 1 + i % 2, moment_of(i * profile->period, 0, 1, profile->period));
    AUTO_PROFILE *read = through_a_file(profile);
    assert_int_equal(read->moments.count, 99);
    for (int64_t i = 0; i < 99; i++) {
        assert_int_equal(read->moments.items[i].time, i * profile->period / MS * MS);
        assert_int_equal(read->moments.items[i].value, profile->period);
    }
}

static void the_pieces_of_a_wait_become_one(UNUSED void **state)
{
    AUTO_PROFILE *profile = new_profile(START, SECOND);
    add(profile, 1, (struct profile_moment){.time = 5 * MS, .count = 1});
    add(profile, 1, (struct profile_moment){.time = 5 * MS, .span = MS, .value = MS});
    add(profile, 1, (struct profile_moment){.time = 6 * MS, .span = MS, .value = MS});
    add(profile, 1, (struct profile_moment){.time = 7 * MS, .span = MS, .value = 4 * MS});
    AUTO_PROFILE *read = through_a_file(profile);
    struct profile_moment moments[] = {moment_of(5 * MS, 2 * MS, 1, 2 * MS),
                                       moment_of(7 * MS, MS, 0, 4 * MS)};
    assert_int_equal(read->moments.count, ARRAY_SIZE(moments));
    assert_memory_equal(read->moments.items, moments, sizeof(moments));
}

// As by a tool that keeps the fields which it does not know.
static void times_that_follow_other_samples_are_not_used(UNUSED void **state)
{
    AUTO_PROFILE *profile = random_profile(2, 100);
    AUTO_BUFFER timed = {0};
    AUTO_BUFFER plain = {0};
    pprof_encode(profile, false, &timed);
    profile->has_moments = false;
    pprof_encode(profile, false, &plain);
    size_t field_size = timed.size - plain.size;
    int64_t unchanged = 0;
    int64_t *changes[] = {&unchanged, profile_values(profile, 3), &profile->time_nanos,
                          &profile->duration_nanos};
    for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
        ++*changes[i];
        buffer_truncate(&plain, 0);
        pprof_encode(profile, false, &plain);
        buffer_append(&plain, timed.data + timed.size - field_size, field_size);
        AUTO_PROFILE *read = pprof_decode(plain.data, plain.size, NULL);
        assert_int_equal(read->has_moments, i == 0);
        assert_int_equal(total(read, 0, 0), total(profile, 0, 0));
        --*changes[i];
    }
}

static void damaged_times_leave_the_totals(UNUSED void **state)
{
    AUTO_PROFILE *profile = random_profile(3, 60);
    AUTO_BUFFER timed = {0};
    AUTO_BUFFER plain = {0};
    pprof_encode(profile, false, &timed);
    profile->has_moments = false;
    pprof_encode(profile, false, &plain);
    uint64_t seed = 3;
    // The field's tag and length take five bytes.
    for (size_t at = plain.size + 5; at < timed.size; at++) {
        char was = timed.data[at];
        timed.data[at] = (char)next_random(&seed);
        AUTO_PROFILE *read = pprof_decode(timed.data, timed.size, NULL);
        timed.data[at] = was;
        if (read->has_moments) {
            AUTO_PROFILE *all = slice_of(read, 0, SLICE_NO_END);
            assert_int_equal(total(all, 0, 1), total(profile, 0, 1));
        }
        assert_int_equal(profile_sample_count(read), profile_sample_count(profile));
    }
}

static void a_slice_cuts_spans_and_counts_their_starts(UNUSED void **state)
{
    AUTO_PROFILE *profile = new_profile(START, 100 * MS);
    add(profile, 1, moment_of(10 * MS, 40 * MS, 2, 80 * MS));
    add(profile, 2, moment_of(20 * MS, 0, 1, 7));
    add(profile, 3, moment_of(60 * MS, 0, 1, 7));
    add(profile, 4, moment_of(55 * MS, 10 * MS, 1, 10 * MS));
    AUTO_PROFILE *slice = slice_of(profile, 20 * MS, 60 * MS);
    const int64_t wanted[][2] = {{0, 60 * MS}, {1, 7}, {0, 0}, {1, 5 * MS}};
    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
        assert_int_equal(total(slice, i + 1, 0), wanted[i][0]);
        assert_int_equal(total(slice, i + 1, 1), wanted[i][1]);
    }
    assert_int_equal(profile_sample_count(slice), 3);
    assert_int_equal(slice->time_nanos, START + 20 * MS);
    assert_int_equal(slice->duration_nanos, 40 * MS);
    assert_int_equal(slice->moments.items[2].time, 35 * MS);
}

static void slices_that_meet_add_up_to_the_whole(UNUSED void **state)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        AUTO_PROFILE *profile = random_profile(seed, 500);
        add(profile, 1, moment_of(-5, 0, 1, 11));
        add(profile, 1, moment_of(profile->duration_nanos + 5, 0, 1, 13));
        uint64_t dice = seed;
        // As the totals of a probe do.
        VEC_FOREACH (value, &profile->values)
            *value = *value * (int64_t)(50 + next_random(&dice) % 100) / 100;
        moments_settle(profile);
        int64_t sums[2] = {0};
        for (int64_t from = 0, to; from < profile->duration_nanos; from = to) {
            to = from + 1 + (int64_t)(next_random(&dice) % (5 * MS));
            AUTO_PROFILE *slice = slice_of(profile, from, to);
            sums[0] += total(slice, 0, 0);
            sums[1] += total(slice, 0, 1);
        }
        assert_int_equal(sums[0], total(profile, 0, 0));
        assert_int_equal(sums[1], total(profile, 0, 1));
    }
}

static void a_sample_without_times_is_spread_evenly(UNUSED void **state)
{
    AUTO_PROFILE *profile = new_profile(START, 100 * MS);
    add(profile, 1, moment_of(0, 0, 3, 1000));
    profile->moments.count = 0;
    AUTO_PROFILE *read = through_a_file(profile);
    profile_cut(read, 0, 25 * MS);
    assert_int_equal(total(read, 0, 0), 3);
    assert_int_equal(total(read, 0, 1), 250);
}

static void merging_counts_times_from_the_earliest_start(UNUSED void **state)
{
    AUTO_PROFILE *late = new_profile(START + 500 * MS, 100 * MS);
    AUTO_PROFILE *early = new_profile(START, 100 * MS);
    add(late, 2, moment_of(7 * MS, 0, 1, 20));
    add(early, 1, moment_of(3 * MS, 0, 1, 10));
    CLEANUP(merger_freep) struct merger *merger = merger_new(&WITH_MOMENTS);
    merger_add(merger, late, NULL);
    merger_add(merger, early, NULL);
    AUTO_PROFILE *merged = merger_finish(merger);
    struct profile_moment moments[] = {{507 * MS, 0, 1, 20, 0, 0}, {3 * MS, 0, 1, 10, 1, 0}};
    assert_memory_equal(merged->moments.items, moments, sizeof(moments));
    AUTO_PROFILE *slice = slice_of(merged, 400 * MS, SLICE_NO_END);
    assert_int_equal(total(slice, 0, 1), 20);
}

static void a_merge_has_times_only_if_all_of_it_does(UNUSED void **state)
{
    AUTO_PROFILE *timed = random_profile(4, 10);
    AUTO_PROFILE *untimed = profile_copy(timed, NULL);
    assert_false(untimed->has_moments);
    for (int is_base = 0; is_base < 2; is_base++) {
        CLEANUP(merger_freep) struct merger *merger = merger_new(&WITH_MOMENTS);
        merger_add(merger, timed, NULL);
        (is_base ? merger_subtract : merger_add)(merger, is_base ? timed : untimed, NULL);
        merger_add(merger, timed, NULL);
        AUTO_PROFILE *merged = merger_finish(merger);
        assert_false(merged->has_moments || merged->moments.count);
    }
}

static void too_many_moments_get_coarser_and_stay_in_their_step(UNUSED void **state)
{
    size_t count = 2 * PROFILE_MAX_MOMENTS;
    AUTO_PROFILE *profile = random_profile(5, count);
    assert_in_range(profile->moments.count, count / 10, moments_limit(STACKS));
    assert_in_range(profile->moment_step, MS, 16 * MS);
    check_that_spans_do_not_overlap(profile);
    int64_t fifth = profile->duration_nanos / 5, margin = fifth / 20;
    for (int64_t i = 0; i < 5; i++) {
        AUTO_PROFILE *slice = slice_of(profile, i * fifth - margin, (i + 1) * fifth + margin);
        assert_int_equal(total(slice, 1 + i * 4, 1), total(profile, 1 + i * 4, 1));
        assert_int_equal(total(slice, 1 + (i + 2) % 5 * 4, 1), 0);
    }
    AUTO_PROFILE *read = through_a_file(profile);
    assert_int_equal(read->moment_step, profile->moment_step);
    assert_int_equal(total(read, 0, 1), total(profile, 0, 1));
}

static void countless_threads_do_not_pass_the_limit(UNUSED void **state)
{
    AUTO_PROFILE *profile = new_profile(START, SECOND);
    for (uint32_t i = 0; i < PROFILE_MAX_MOMENTS + 100; i++)
        add(profile, 1, (struct profile_moment){i * 1000, 0, 1, 1, .tid = i});
    assert_true(profile->moments.count < moments_limit(1));
    assert_int_equal(total(profile, 0, 0), PROFILE_MAX_MOMENTS + 100);
}

static void threads_that_share_a_sample_can_be_told_apart(UNUSED void **state)
{
    AUTO_PROFILE *profile = new_profile(START, SECOND);
    for (uint32_t i = 0; i < 5; i++)
        add(profile, 1, (struct profile_moment){i * MS, 0, 1, 10, .tid = 7 + i % 2});
    AUTO_PROFILE *split = profile_split_threads(profile);
    assert_int_equal(profile_sample_count(split), 2);
    for (size_t i = 0; i < 2; i++) {
        uint32_t labels = profile_sample(split, i)->labels;
        assert_int_equal(profile_find_label(split, labels, "tid")->number, 7 + i);
        assert_int_equal(profile_values(split, i)[1], i ? 20 : 30);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_keeps_each_moment_to_a_tick),
        cmocka_unit_test(a_timers_samples_are_worth_exactly_their_period),
        cmocka_unit_test(the_pieces_of_a_wait_become_one),
        cmocka_unit_test(times_that_follow_other_samples_are_not_used),
        cmocka_unit_test(damaged_times_leave_the_totals),
        cmocka_unit_test(a_slice_cuts_spans_and_counts_their_starts),
        cmocka_unit_test(slices_that_meet_add_up_to_the_whole),
        cmocka_unit_test(a_sample_without_times_is_spread_evenly),
        cmocka_unit_test(merging_counts_times_from_the_earliest_start),
        cmocka_unit_test(a_merge_has_times_only_if_all_of_it_does),
        cmocka_unit_test(too_many_moments_get_coarser_and_stay_in_their_step),
        cmocka_unit_test(countless_threads_do_not_pass_the_limit),
        cmocka_unit_test(threads_that_share_a_sample_can_be_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
