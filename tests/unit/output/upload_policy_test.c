#include "output/upload/retry.h"
#include "output/upload/schedule.h"
#include "output/upload/secrets.h"
#include "unit.h"

#define NOTHING 0

static void only_an_objection_to_the_profile_is_a_refusal(UNUSED void **state)
{
    for (long status = 0; status < 700; status++) {
        bool is_refusal = status == 400 || status == 409 || status == 413 || status == 422;
        assert_int_equal(result_of_http_status(status) == UPLOAD_REFUSED, is_refusal);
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
    uint64_t now, last_serial, seed, given_up;
    struct upload_attempt trouble; // what the backend answers when it does not take a profile
    bool is_idle;
};

static void world_free(struct world *world)
{
    schedule_free(&world->schedule);
    vec_free(&world->waiting);
}

#define WORLD(name)                                                                                \
    CLEANUP(world_free)                                                                            \
    struct world name = {.schedule = schedule_of(10 * SECOND), .trouble.result = UPLOAD_FAILED}

static void add(struct world *world, enum profile_kind kind)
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

static void note(struct world *world, uint64_t serial, struct upload_attempt attempt)
{
    attempt.accepted = attempt.result == UPLOAD_DELIVERED;
    bool was_last_try = schedule_is_last_try(&world->schedule, serial);
    if (!schedule_note(&world->schedule, serial, &attempt, world->now, next_random(&world->seed)))
        return;
    if (attempt.result != UPLOAD_DELIVERED) {
        assert_true(was_last_try);
        world->given_up++;
    }
    size_t at = COUNT_LEADING(i, world->waiting.count, world->waiting.items[i].first < serial);
    vec_splice(&world->waiting, at, 1, NULL, 0);
}

static void answer(struct world *world, uint64_t serial, enum upload_result result,
                   uint64_t retry_after)
{
    note(world, serial, (struct upload_attempt){.result = result, .retry_after = retry_after});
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
        add(&world, KIND_CPU);
    expect_delivery(&world, 5);
    expect_delivery(&world, 1);
    add(&world, KIND_CPU);
    add(&world, KIND_OFF_CPU);
    const uint64_t order[] = {6, 7, 2, 3, 4};
    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        expect_delivery(&world, order[i]);
    assert_int_equal(next(&world, false), NOTHING);
}

static void haste_skips_the_backoff_but_not_retry_after(UNUSED void **state)
{
    WORLD(world);
    add(&world, KIND_CPU);
    answer(&world, next(&world, false), UPLOAD_FAILED, 0);
    assert_int_equal(next(&world, false), NOTHING);
    assert_int_equal(next(&world, true), 1);
    answer(&world, 1, UPLOAD_FAILED, MINUTE);
    add(&world, KIND_CPU);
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
        if (world->now % (10 * SECOND) == 0 && !world->is_idle)
            add(world, KIND_CPU);
        uint64_t serial = next(world, false);
        if (serial == NOTHING)
            continue;
        attempts++;
        if (is_down || serial < poison_below)
            note(world, serial, world->trouble);
        else
            answer(world, serial, UPLOAD_DELIVERED, 0);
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
        add(&world, KIND_CPU);
    simulate(&world, 10 * MINUTE, false, 6);
    assert_int_equal(world.waiting.count, 5);
    // Besides the 360 fresh ones, each is tried once in a few minutes.
    assert_in_range(simulate(&world, HOUR, false, 6), 360 + 5, 360 + 5 * 25);
}

static void a_backend_that_refuses_all_for_hours_costs_no_profile(UNUSED void **state)
{
    for (int is_otlp = 0; is_otlp < 2; is_otlp++) {
        WORLD(world);
        world.trouble =
            (struct upload_attempt){.result = UPLOAD_REFUSED, .discourages_retry = is_otlp};
        assert_in_range(simulate(&world, 4 * HOUR, true, 0), 4 * 360, 4 * 360 + 10);
        simulate(&world, 15 * MINUTE, false, 0);
        assert_int_equal(world.waiting.count, 0);
        assert_int_equal(world.given_up, 0);
    }
}

static void an_idle_host_finds_out_that_the_refusals_are_over(UNUSED void **state)
{
    WORLD(world);
    world.trouble.result = UPLOAD_REFUSED;
    world.is_idle = true;
    for (int i = 0; i < 3; i++)
        add(&world, KIND_CPU);
    assert_in_range(simulate(&world, HOUR, true, 0), 60, 3 + 120);
    simulate(&world, 3 * MINUTE, false, 2);
    assert_int_equal(world.waiting.count, 0);
    assert_int_equal(world.given_up, 1);
}

static void profiles_refused_while_others_are_taken_go_after_few_tries(UNUSED void **state)
{
    WORLD(world);
    world.trouble.result = UPLOAD_REFUSED;
    for (int i = 0; i < 2000; i++)
        add(&world, KIND_CPU);
    assert_in_range(simulate(&world, 2 * HOUR, false, 1501), 2 * 1500, 3 * 1500 + 500 + 720);
    assert_int_equal(world.waiting.count, 0);
    assert_int_equal(world.given_up, 1500);
}

static void one_stray_success_does_not_cost_the_backlog(UNUSED void **state)
{
    WORLD(world);
    world.trouble.result = UPLOAD_REFUSED;
    simulate(&world, HOUR, true, 0);
    simulate(&world, SECOND / 2, false, 0);
    simulate(&world, HOUR, true, 0);
    simulate(&world, 10 * MINUTE, false, 0);
    assert_int_equal(world.waiting.count, 0);
    assert_int_equal(world.given_up, 8);
}

static void tries_that_the_protocol_discourages_are_bounded(UNUSED void **state)
{
    WORLD(world);
    world.trouble.discourages_retry = world.is_idle = true;
    add(&world, KIND_CPU);
    assert_int_equal(simulate(&world, HOUR, true, 0), 5);
    assert_int_equal(world.given_up, 1);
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
        cmocka_unit_test(only_an_objection_to_the_profile_is_a_refusal),
        cmocka_unit_test(delays_double_with_jitter_up_to_the_longest),
        cmocka_unit_test(retry_after_is_obeyed_within_reason),
        cmocka_unit_test(fresh_profiles_go_first_then_the_oldest),
        cmocka_unit_test(haste_skips_the_backoff_but_not_retry_after),
        cmocka_unit_test(an_outage_of_hours_costs_few_requests_and_no_profile),
        cmocka_unit_test(profiles_that_always_fail_block_no_other),
        cmocka_unit_test(a_backend_that_refuses_all_for_hours_costs_no_profile),
        cmocka_unit_test(an_idle_host_finds_out_that_the_refusals_are_over),
        cmocka_unit_test(profiles_refused_while_others_are_taken_go_after_few_tries),
        cmocka_unit_test(one_stray_success_does_not_cost_the_backlog),
        cmocka_unit_test(tries_that_the_protocol_discourages_are_bounded),
        cmocka_unit_test(secrets_do_not_survive_in_a_servers_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
