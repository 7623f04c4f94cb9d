#include "unit.h"

#include "profile/kind.h"
#include "recorder/slow_calls.h"

#define PID 5
// The profile's first stack is the one for time without a sample.
#define UNSAMPLED 0

struct fixture {
    struct profile *profile;
    struct slow_calls *slow;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    fixture->profile = profile_new();
    kind_describe(&KINDS[KIND_WALL], fixture->profile);
    profile_add_label_set(fixture->profile, &(struct profile_label){0}, 1);
    fixture->slow = slow_calls_new(fixture->profile, 0);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    slow_calls_free(fixture->slow);
    profile_free(fixture->profile);
    free(fixture);
    return 0;
}

static void add(struct fixture *fixture, uint32_t stack, struct wall_moment moment)
{
    moment.sample.stack = stack;
    moment.pid = moment.pid ?: PID;
    moment.value = moment.value ?: moment.span;
    slow_calls_add_moment(fixture->slow, &moment);
}

static void call(struct fixture *fixture, struct slow_call call)
{
    call.pid = PID;
    slow_calls_add_call(fixture->slow, &call);
}

static int64_t time_of(const struct fixture *fixture, uint32_t stack)
{
    int64_t sum = 0;
    for (size_t i = 0; i < profile_sample_count(fixture->profile); i++) {
        if (profile_sample(fixture->profile, i)->stack == stack)
            sum += profile_values(fixture->profile, i)[1];
    }
    return sum;
}

static void only_the_callers_time_within_the_call_is_kept(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, 1, (struct wall_moment){.tid = 7, .time = 0, .span = 100});
    add(fixture, 1, (struct wall_moment){.tid = 8, .time = 100, .span = 100});
    add(fixture, 1, (struct wall_moment){.tid = 7, .time = 200, .value = 10});
    call(fixture, (struct slow_call){.tid = 7, .start = 120, .end = 150});
    call(fixture, (struct slow_call){.tid = 7, .start = 100, .end = 200});
    // A sample may be parked until after its call has ended.
    add(fixture, 2, (struct wall_moment){.tid = 7, .time = 120, .span = 30});
    add(fixture, 3, (struct wall_moment){.tid = 7, .time = 160, .value = 10});
    slow_calls_finish(fixture->slow);
    assert_int_equal(time_of(fixture, 1), 0);
    assert_int_equal(time_of(fixture, 2), 30);
    assert_int_equal(time_of(fixture, 3), 10);
    assert_int_equal(time_of(fixture, UNSAMPLED), 60);
    assert_true(profile_has_comment(fixture->profile, PROFILE_SLOW_CALLS_COMMENT "1"));
}

static void estimates_get_no_more_than_the_call_has_room_for(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, 1, (struct wall_moment){.tid = 7, .time = 0, .span = 50});
    add(fixture, 2, (struct wall_moment){.tid = 7, .time = 50, .span = 10, .value = 310});
    add(fixture, 3, (struct wall_moment){.tid = 7, .time = 70, .value = 100});
    call(fixture, (struct slow_call){.tid = 7, .start = 0, .end = 100});
    slow_calls_finish(fixture->slow);
    assert_int_equal(time_of(fixture, 1), 50);
    assert_int_equal(time_of(fixture, 2), 40);
    assert_int_equal(time_of(fixture, 3), 10);
    assert_int_equal(time_of(fixture, UNSAMPLED), 0);
}

static void what_a_polled_wait_spans_before_the_call_is_left_out(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, 1, (struct wall_moment){.goroutine = 0x1000, .time = 0, .span = 200});
    add(fixture, 2, (struct wall_moment){.goroutine = 0x1000, .tid = 8, .time = 10, .span = 5});
    add(fixture, 3, (struct wall_moment){.goroutine = 0x1000, .tid = 8, .time = 20, .value = 5});
    call(fixture, (struct slow_call){.goroutine = 0x1000, .tid = 8, .start = 100, .end = 200});
    slow_calls_finish(fixture->slow);
    assert_int_equal(time_of(fixture, 1), 100);
    assert_int_equal(profile_sample_count(fixture->profile), 1);
}

static void a_goroutines_call_follows_it_between_threads(void **state)
{
    struct fixture *fixture = *state;
    add(fixture, 1, (struct wall_moment){.goroutine = 0x1000, .time = 0, .span = 150});
    add(fixture, 2, (struct wall_moment){.goroutine = 0x1000, .tid = 8, .time = 150, .span = 50});
    add(fixture, 3, (struct wall_moment){.goroutine = 0x2000, .tid = 7, .time = 100, .span = 90});
    add(fixture, 3, (struct wall_moment){.goroutine = 0x1000, .pid = 6, .time = 100, .span = 90});
    call(fixture, (struct slow_call){.goroutine = 0x1000, .tid = 7, .start = 100, .end = 200});
    slow_calls_finish(fixture->slow);
    assert_int_equal(time_of(fixture, 1), 50);
    assert_int_equal(time_of(fixture, 2), 50);
    assert_int_equal(time_of(fixture, 3), 0);
}

static void a_long_recording_keeps_each_call_once_and_tells_of_one_that_it_cut(void **state)
{
    struct fixture *fixture = *state;
    const int64_t moments = MAX_WAITING * 3 / 2, in_a_call = 1000;
    for (int64_t i = 0; i < moments; i++) {
        add(fixture, 1, (struct wall_moment){.tid = 7, .time = i, .span = 1});
        if ((i + 1) % (8 * in_a_call) == 0)
            call(fixture, (struct slow_call){.tid = 7, .start = i + 1 - in_a_call, .end = i + 1});
    }
    call(fixture, (struct slow_call){.tid = 8, .start = 0, .end = moments});
    slow_calls_finish(fixture->slow);
    assert_int_equal(time_of(fixture, 1), moments / (8 * in_a_call) * in_a_call);
    assert_int_equal(time_of(fixture, UNSAMPLED), moments);
    assert_int_equal(fixture->profile->comments.count, 2);
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(only_the_callers_time_within_the_call_is_kept),
        WITH_FIXTURE(estimates_get_no_more_than_the_call_has_room_for),
        WITH_FIXTURE(a_goroutines_call_follows_it_between_threads),
        WITH_FIXTURE(what_a_polled_wait_spans_before_the_call_is_left_out),
        WITH_FIXTURE(a_long_recording_keeps_each_call_once_and_tells_of_one_that_it_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
