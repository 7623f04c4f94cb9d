#include "output/upload/retry.h"
#include "output/upload/schedule.h"
#include "output/upload/secrets.h"
#include "unit.h"

#define NOTHING 0

static void only_a_fault_of_the_profile_is_final(UNUSED void **state)
{
    for (long status = 0; status < 700; status++) {
        bool is_final = status == 400 || status == 409 || status == 413 || status == 422;
        assert_int_equal(result_of_http_status(status) == UPLOAD_REFUSED, is_final);
        assert_int_equal(result_of_http_status(status) == UPLOAD_DELIVERED, status / 100 == 2);
    }
    assert_int_equal(result_of_http_status(401), UPLOAD_DENIED);
    assert_int_equal(result_of_http_status(302), UPLOAD_DENIED);
    assert_int_equal(result_of_http_status(429), UPLOAD_FAILED);
    assert_int_equal(result_of_http_status(503), UPLOAD_FAILED);
    assert_int_equal(result_of_grpc_status(3), UPLOAD_REFUSED);
    assert_int_equal(result_of_grpc_status(14), UPLOAD_FAILED);
    assert_int_equal(result_of_grpc_status(16), UPLOAD_DENIED);
}

static void delays_double_with_jitter_up_to_the_longest(UNUSED void **state)
{
    uint64_t seed = 1;
    for (unsigned failures = 1; failures < 100; failures++) {
        uint64_t bound = failures <= 6 ? SECOND << (failures - 1) : MINUTE;
        uint64_t least = UINT64_MAX, most = 0;
        for (int i = 0; i < 200; i++) {
            uint64_t delay = retry_delay(failures, MINUTE, 0, next_random(&seed));
            least = MIN(least, delay);
            most = MAX(most, delay);
        }
        assert_in_range(least, bound / 2, bound * 6 / 10);
        assert_in_range(most, bound * 9 / 10, bound);
    }
}

static void retry_after_is_obeyed_within_reason(UNUSED void **state)
{
    uint64_t seed = 2;
    for (int i = 0; i < 200; i++) {
        assert_in_range(retry_delay(1, MINUTE, 4 * MINUTE, next_random(&seed)), 4 * MINUTE,
                        5 * MINUTE);
        assert_in_range(retry_delay(1, MINUTE, UINT64_MAX, next_random(&seed)), RETRY_AFTER_MAX,
                        2 * RETRY_AFTER_MAX);
    }
}

// A spool with a made-up clock and backend.
struct world {
    struct schedule schedule;
    store_entries waiting;
    uint64_t now, last_serial, seed;
};

static void world_free(struct world *world)
{
    schedule_free(&world->schedule);
    vec_free(&world->waiting);
}

#define WORLD(name) CLEANUP(world_free) struct world name = {.schedule = schedule_of(10 * SECOND)}

static void add(struct world *world, enum store_kind kind)
{
    vec_push(&world->waiting, {.kind = kind, .first = ++world->last_serial});
}

static uint64_t next(struct world *world, bool hurried)
{
    uint64_t ask_again;
    const struct store_entry *entry =
        schedule_next(&world->schedule, &world->waiting, world->now, hurried, &ask_again);
    assert_true(entry || ask_again > world->now);
    return entry ? entry->first : NOTHING;
}

static void answer(struct world *world, uint64_t serial, enum upload_result result,
                   uint64_t retry_after)
{
    bool is_over = result == UPLOAD_DELIVERED || result == UPLOAD_REFUSED;
    struct upload_attempt attempt = {result, .has_advanced = is_over, .retry_after = retry_after};
    schedule_note(&world->schedule, serial, &attempt, (struct upload_progress){.batches_done = 3},
                  world->now, next_random(&world->seed));
    for (size_t i = 0; is_over && i < world->waiting.count; i++) {
        if (world->waiting.items[i].first == serial)
            vec_splice(&world->waiting, i, 1, NULL, 0);
    }
}

static void expect_delivery(struct world *world, uint64_t serial)
{
    assert_int_equal(next(world, false), serial);
    answer(world, serial, UPLOAD_DELIVERED, 0);
}

static void fresh_profiles_go_first_then_the_oldest(UNUSED void **state)
{
    WORLD(world);
    for (int i = 0; i < 5; i++)
        add(&world, STORE_CPU);
    expect_delivery(&world, 5);
    expect_delivery(&world, 1);
    add(&world, STORE_CPU);
    add(&world, STORE_OFF_CPU);
    const uint64_t order[] = {6, 7, 2, 3, 4};
    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        expect_delivery(&world, order[i]);
    assert_int_equal(next(&world, false), NOTHING);
}

static void a_failed_profile_resumes_where_it_stopped(UNUSED void **state)
{
    WORLD(world);
    add(&world, STORE_CPU);
    answer(&world, 1, UPLOAD_FAILED, 0);
    assert_int_equal(schedule_progress(&world.schedule, 1).batches_done, 3);
    assert_int_equal(schedule_progress(&world.schedule, 2).batches_done, 0);
}

static void haste_skips_the_backoff_but_not_retry_after(UNUSED void **state)
{
    WORLD(world);
    add(&world, STORE_CPU);
    answer(&world, next(&world, false), UPLOAD_FAILED, 0);
    assert_int_equal(next(&world, false), NOTHING);
    assert_int_equal(next(&world, true), 1);
    answer(&world, 1, UPLOAD_FAILED, MINUTE);
    add(&world, STORE_CPU);
    world.now += MINUTE - 1;
    assert_int_equal(next(&world, true), NOTHING);
    world.now += MINUTE;
    assert_int_equal(next(&world, false), 2);
}

// Runs with a profile every ten seconds, and gives the number of attempts.
static size_t simulate(struct world *world, uint64_t duration, bool is_down, uint64_t poison_below)
{
    size_t attempts = 0;
    for (uint64_t end = world->now + duration; world->now < end; world->now += SECOND / 2) {
        if (world->now % (10 * SECOND) == 0)
            add(world, STORE_CPU);
        uint64_t serial = next(world, false);
        if (serial == NOTHING)
            continue;
        attempts++;
        answer(world, serial, is_down || serial < poison_below ? UPLOAD_FAILED : UPLOAD_DELIVERED,
               0);
    }
    return attempts;
}

static void an_outage_of_hours_costs_few_requests_and_no_profile(UNUSED void **state)
{
    WORLD(world);
    assert_in_range(simulate(&world, 3 * HOUR, true, 0), 3 * 60, 3 * 120 + 10);
    assert_int_equal(world.waiting.count, 3 * 360);
    simulate(&world, 15 * MINUTE, false, 0);
    assert_int_equal(world.waiting.count, 0);
}

static void profiles_that_always_fail_block_no_other(UNUSED void **state)
{
    WORLD(world);
    for (int i = 0; i < 100; i++)
        add(&world, STORE_CPU);
    simulate(&world, 10 * MINUTE, false, 6);
    assert_int_equal(world.waiting.count, 5);
    // Besides the 360 fresh ones, each is tried once in a few minutes.
    assert_in_range(simulate(&world, HOUR, false, 6), 360 + 5, 360 + 5 * 25);
}

static void secrets_do_not_survive_in_a_servers_text(UNUSED void **state)
{
    CLEANUP(string_list_free) string_list secrets = {0};
    secrets_add(&secrets, " Token s3cret");
    secrets_add(&secrets, "a=1&key=hunter2");
    AUTO_FREE char *shown =
        secrets_hide(&secrets, "bad\r\n s3cret, 1 hunter2! \"Basic bWU6eA==\"\x1b\n");
    assert_string_equal(shown, "bad ***, 1 ***! \"***\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_fault_of_the_profile_is_final),
        cmocka_unit_test(delays_double_with_jitter_up_to_the_longest),
        cmocka_unit_test(retry_after_is_obeyed_within_reason),
        cmocka_unit_test(fresh_profiles_go_first_then_the_oldest),
        cmocka_unit_test(a_failed_profile_resumes_where_it_stopped),
        cmocka_unit_test(haste_skips_the_backoff_but_not_retry_after),
        cmocka_unit_test(an_outage_of_hours_costs_few_requests_and_no_profile),
        cmocka_unit_test(profiles_that_always_fail_block_no_other),
        cmocka_unit_test(secrets_do_not_survive_in_a_servers_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
