#include "unit.h"

#include "base/text.h"
#include "batches.h"
#include "recorder/service_names.h"

#define BRIEF (50 * MILLISECOND)
#define LOGIN false
#define UNIT true

// Whether the service has its name in a batch in which it spends this time.
static bool spend(struct service_names *names, const char *name, bool is_unit, uint64_t time,
                  uint64_t now)
{
    CLEANUP(batch_freep) struct batch *batch = batch_with_own_table(1);
    struct sample_record record = {.weight.values = {1, (int64_t)time}};
    add_plain_sample(batch, &record, name, is_unit);
    service_names_count(names, batch, now);
    return text_equal(service_names_shown(names, name), name);
}

// How many of a number of new services get their names.
static size_t flood(struct service_names *names, size_t count, bool is_unit, uint64_t time,
                    uint64_t now)
{
    static size_t serial;
    size_t named = 0;
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *name = xasprintf("tool%zu", serial++);
        named += spend(names, name, is_unit, time, now);
    }
    return named;
}

static void a_flood_keeps_no_busy_service_from_its_name(UNUSED void **state)
{
    struct service_names *names = service_names_new();
    assert_int_equal(flood(names, 500, LOGIN, BRIEF, 0), FREE_EXECUTABLE_NAMES);
    assert_true(spend(names, "quiet", UNIT, BRIEF, 0));
    assert_int_equal(flood(names, 500, UNIT, BRIEF, 0), FREE_UNIT_NAMES - 1);
    assert_true(spend(names, "kernel", LOGIN, BRIEF, 0));
    assert_true(spend(names, "program", LOGIN, SECOND, 0));
    assert_true(spend(names, "unit", UNIT, SECOND, 0));
    assert_true(spend(names, "quiet", UNIT, BRIEF, 0));
    service_names_free(names);
}

static void a_light_service_saves_up_through_an_endless_flood(UNUSED void **state)
{
    struct service_names *names = service_names_new();
    flood(names, FREE_EXECUTABLE_NAMES, LOGIN, BRIEF, 0);
    for (uint64_t saved = BRIEF; saved <= QUOTA_PRICE; saved += BRIEF) {
        assert_int_equal(spend(names, "light", LOGIN, BRIEF, 0), saved == QUOTA_PRICE);
        assert_int_equal(flood(names, 1500, LOGIN, BRIEF, 0), 0);
    }
    service_names_free(names);
}

static void idle_names_make_room(UNUSED void **state)
{
    struct service_names *names = service_names_new();
    assert_true(spend(names, "steady", LOGIN, BRIEF, 0));
    flood(names, 500, LOGIN, BRIEF, 0);
    assert_true(spend(names, "steady", LOGIN, BRIEF, QUOTA_IDLE_TIME / 2));
    assert_int_equal(flood(names, 500, LOGIN, BRIEF, QUOTA_IDLE_TIME / 2), 0);
    assert_int_equal(flood(names, 500, LOGIN, BRIEF, QUOTA_IDLE_TIME), FREE_EXECUTABLE_NAMES - 1);
    assert_true(spend(names, "steady", LOGIN, BRIEF, QUOTA_IDLE_TIME));
    service_names_free(names);
}

static void even_busy_programs_make_a_bounded_number_of_names(UNUSED void **state)
{
    struct service_names *names = service_names_new();
    assert_int_equal(flood(names, 20000, LOGIN, SECOND, 0), 800);
    assert_true(spend(names, "busier", LOGIN, 2 * SECOND, 0));
    service_names_free(names);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_keeps_no_busy_service_from_its_name),
        cmocka_unit_test(a_light_service_saves_up_through_an_endless_flood),
        cmocka_unit_test(idle_names_make_room),
        cmocka_unit_test(even_busy_programs_make_a_bounded_number_of_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
