#include "unit.h"

#include <stdlib.h>

#include "base/clock.h"
#include "report/when.h"

// 2026-12-24 00:00 in Berlin.
#define MIDNIGHT (1798066800 * SECOND)
#define NOW (MIDNIGHT + 9 * HOUR)

static uint64_t when(const char *text, uint64_t after)
{
    uint64_t time = 1;
    assert_int_equal(parse_when(text, NOW, after, &time, NULL), 0);
    return time;
}

static void times_read_as_people_type_them(UNUSED void **state)
{
    const char *same[] = {"03:10",
                          "3:10:00",
                          "2026-12-24 03:10",
                          "today 03:10",
                          "5h50m",
                          "2026-12-24T02:10:00Z",
                          "-350m",
                          "350m ago",
                          "350 minutes ago",
                          "2026-12-23t21:10:00.000-05:00",
                          "02:10 UTC",
                          "@1798078200",
                          "2026-12-24 07:40+0530"};
    for (size_t i = 0; i < ARRAY_SIZE(same); i++)
        assert_int_equal(when(same[i], 0), MIDNIGHT + 190 * MINUTE);
    assert_int_equal(when("yesterday", 0), MIDNIGHT - DAY);
    assert_int_equal(when("2026-12-24 00:00:00.25", 0), MIDNIGHT + 250 * MILLISECOND);
    assert_int_equal(when("2026-07-01 12:00", 0), when("2026-07-01T10:00:00Z", 0));
}

static void a_time_of_day_is_the_latest_or_the_next_after_the_start(UNUSED void **state)
{
    assert_int_equal(when("23:00", 0), MIDNIGHT - HOUR);
    assert_int_equal(when("10:00", MIDNIGHT + 8 * HOUR), MIDNIGHT + 10 * HOUR);
    assert_int_equal(when("01:00", MIDNIGHT - DAY - HOUR), MIDNIGHT - DAY + HOUR);
}

static void nonsense_is_refused(UNUSED void **state)
{
    const char *texts[] = {"",       "3",          "0310",  "25:00", "24:01", "03:60",      "03:",
                           "03:10x", "2026-02-30", "12-24", "@",     " ago",  "2026-12-24T"};
    uint64_t time;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_int_equal(parse_when(texts[i], NOW, 0, &time, NULL), -EINVAL);
}

int main(void)
{
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(times_read_as_people_type_them),
        cmocka_unit_test(a_time_of_day_is_the_latest_or_the_next_after_the_start),
        cmocka_unit_test(nonsense_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
