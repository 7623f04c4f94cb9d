#include "unit.h"

#include "base/clock.h"
#include "profile/kind.h"
#include "recorder/wall_clock.h"

#define MS ((int64_t)MILLISECOND)
#define START (1000 * MS)
#define TID 7
// Stacks and label sets are only numbers to it. Here a label set is a state.
#define UNSAMPLED 99

struct fixture {
    struct profile *profile;
    struct wall_clock *clock;
    uint32_t birth;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    fixture->profile = profile_new();
    kind_describe(&KINDS[KIND_WALL], fixture->profile);
    fixture->profile->has_moments = true;
    fixture->clock = wall_clock_new(fixture->profile, START);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    wall_clock_free(fixture->clock);
    profile_free(fixture->profile);
    free(fixture);
    return 0;
}

// All times are milliseconds, from the start.
static void read_at(struct fixture *fixture, int64_t time, enum clocks_occasion occasion,
                    int64_t cpu, int64_t queue, uint64_t sleeps)
{
    struct wall_reading reading = {.time = START + time * MS,
                                   .tid = TID,
                                   .clocks = {.cpu_time = cpu * MS,
                                              .queue_time = queue * MS,
                                              .sleeps = sleeps,
                                              .occasion = occasion,
                                              .birth = fixture->birth}};
    for (uint32_t state = 0; state < WAIT_STATE_COUNT; state++)
        reading.unsampled[state] = (struct profile_sample){UNSAMPLED, state};
    wall_clock_read(fixture->clock, &reading);
}

static void add(struct fixture *fixture, uint32_t stack, enum wait_state state, int64_t time,
                int64_t span, int64_t value)
{
    wall_clock_add(fixture->clock, &(struct wall_moment){.time = START + time * MS,
                                                         .span = span * MS,
                                                         .count = 1,
                                                         .value = value * MS,
                                                         .sample = {stack, state},
                                                         .tid = TID,
                                                         .state = state});
}

static int64_t time_of(const struct fixture *fixture, uint32_t stack, enum wait_state state)
{
    const struct profile *profile = fixture->profile;
    uint32_t sample = intern_find(&profile->samples, &(struct profile_sample){stack, state},
                                  sizeof(struct profile_sample));
    int64_t in_moments = 0;
    VEC_FOREACH (moment, &profile->moments)
        in_moments += moment->sample == sample ? moment->value : 0;
    assert_int_equal(in_moments, sample == INTERN_NONE ? 0 : profile_values(profile, sample)[1]);
    return (in_moments + MS / 2) / MS;
}

static void estimates_are_scaled_and_what_was_seen_is_not(void **state)
{
    read_at(*state, 0, CLOCKS_AT_START, 500, 500, 500);
    add(*state, 1, WAIT_SLEEPING, 0, 400, 400);
    add(*state, 2, WAIT_SLEEPING, 400, 10, 110);
    add(*state, 3, WAIT_RUNNABLE, 500, 10, 20);
    add(*state, 3, WAIT_THROTTLED, 600, 10, 40);
    add(*state, 4, WAIT_RUNNING, 700, 0, 10);
    add(*state, 5, WAIT_RUNNING, 800, 0, 30);
    read_at(*state, 1000, CLOCKS_AT_STOP, 500 + 200, 500 + 100, 500 + 30);
    wall_clock_settle(((struct fixture *)*state)->clock, START + 1000 * MS);
    assert_int_equal(time_of(*state, 1, WAIT_SLEEPING), 400);
    assert_int_equal(time_of(*state, 2, WAIT_SLEEPING), 300);
    assert_int_equal(time_of(*state, 3, WAIT_RUNNABLE), 30);
    assert_int_equal(time_of(*state, 3, WAIT_THROTTLED), 70);
    assert_int_equal(time_of(*state, 4, WAIT_RUNNING), 50);
    assert_int_equal(time_of(*state, 5, WAIT_RUNNING), 150);
}

static void time_that_a_hypervisor_took_is_no_sleep(void **state)
{
    read_at(*state, 0, CLOCKS_AT_BIRTH, 0, 0, 0);
    add(*state, 1, WAIT_SLEEPING, 0, 100, 100);
    add(*state, 2, WAIT_RUNNING, 200, 0, 700);
    read_at(*state, 1000, CLOCKS_AT_EXIT, 700, 0, 1);
    wall_clock_settle(((struct fixture *)*state)->clock, START + 2000 * MS);
    assert_int_equal(time_of(*state, 2, WAIT_RUNNING), 900);
    assert_int_equal(time_of(*state, UNSAMPLED, WAIT_SLEEPING), 0);
}

static void a_sleep_from_before_the_start_does_not_hide_a_missed_one(void **state)
{
    read_at(*state, 1, CLOCKS_AT_START, 0, 0, 1);
    add(*state, 1, WAIT_SLEEPING, 0, 400, 400);
    read_at(*state, 1001, CLOCKS_AT_STOP, 2, 0, 2);
    wall_clock_settle(((struct fixture *)*state)->clock, START + 1000 * MS);
    assert_int_equal(time_of(*state, UNSAMPLED, WAIT_RUNNING), 2);
    assert_int_equal(time_of(*state, UNSAMPLED, WAIT_SLEEPING), 598);
}

static void a_state_without_samples_gets_no_others_stack(void **state)
{
    read_at(*state, 10, CLOCKS_AT_BIRTH, 0, 0, 0);
    read_at(*state, 30, CLOCKS_AT_EXIT, 5, 3, 4);
    // Another thread has the same id later.
    read_at(*state, 50, CLOCKS_AT_BIRTH, 0, 0, 0);
    read_at(*state, 52, CLOCKS_AT_EXIT, 2, 0, 0);
    add(*state, 1, WAIT_RUNNING, 53, 0, 10);
    wall_clock_settle(((struct fixture *)*state)->clock, START + 100 * MS);
    assert_int_equal(time_of(*state, UNSAMPLED, WAIT_RUNNING), 7);
    assert_int_equal(time_of(*state, UNSAMPLED, WAIT_RUNNABLE), 3);
    assert_int_equal(time_of(*state, UNSAMPLED, WAIT_SLEEPING), 12);
    assert_int_equal(time_of(*state, 1, WAIT_RUNNING), 10);
}

static void late_surveys_hold_for_the_start_and_the_end(void **state)
{
    add(*state, 1, WAIT_RUNNING, 0, 0, 10);
    read_at(*state, 20, CLOCKS_AT_START, 20, 0, 0);
    read_at(*state, 150, CLOCKS_AT_STOP, 150, 0, 0);
    wall_clock_settle(((struct fixture *)*state)->clock, START + 100 * MS);
    assert_int_equal(time_of(*state, 1, WAIT_RUNNING), 100);
}

static void a_thread_that_lacks_a_reading_is_left_as_it_is(void **state)
{
    add(*state, 1, WAIT_RUNNING, 0, 0, 10);
    read_at(*state, 100, CLOCKS_AT_STOP, 9000, 0, 0);
    wall_clock_settle(((struct fixture *)*state)->clock, START + 100 * MS);
    assert_int_equal(time_of(*state, 1, WAIT_RUNNING), 10);
    assert_int_equal(profile_sample_count(((struct fixture *)*state)->profile), 1);
}

static void a_thread_that_lacks_a_reading_has_no_more_time_than_the_recording(void **state)
{
    read_at(*state, 0, CLOCKS_AT_BIRTH, 0, 0, 0);
    add(*state, 1, WAIT_SLEEPING, 0, 40, 40);
    add(*state, 2, WAIT_SLEEPING, 40, 50, 800);
    wall_clock_settle(((struct fixture *)*state)->clock, START + 100 * MS);
    assert_int_equal(time_of(*state, 1, WAIT_SLEEPING), 40);
    assert_int_equal(time_of(*state, 2, WAIT_SLEEPING), 60);
}

static void the_readings_of_two_threads_with_one_id_are_not_paired(void **state)
{
    struct fixture *fixture = *state;
    read_at(fixture, 0, CLOCKS_AT_BIRTH, 0, 0, 0);
    fixture->birth++;
    read_at(fixture, 100, CLOCKS_AT_EXIT, 1, 0, 1);
    wall_clock_settle(fixture->clock, START + 100 * MS);
    assert_int_equal(profile_sample_count(fixture->profile), 0);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(estimates_are_scaled_and_what_was_seen_is_not),
        WITH_FIXTURE(time_that_a_hypervisor_took_is_no_sleep),
        WITH_FIXTURE(a_sleep_from_before_the_start_does_not_hide_a_missed_one),
        WITH_FIXTURE(a_state_without_samples_gets_no_others_stack),
        WITH_FIXTURE(late_surveys_hold_for_the_start_and_the_end),
        WITH_FIXTURE(a_thread_that_lacks_a_reading_is_left_as_it_is),
        WITH_FIXTURE(a_thread_that_lacks_a_reading_has_no_more_time_than_the_recording),
        WITH_FIXTURE(the_readings_of_two_threads_with_one_id_are_not_paired),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
