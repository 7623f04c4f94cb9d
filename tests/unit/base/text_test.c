#include "unit.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

static void durations_and_sizes_read_as_people_write_them(UNUSED void **state)
{
    uint64_t value = 0;
    assert_int_equal(parse_duration("1h30m", &value, NULL), 0);
    assert_string_equal(format_duration(value).text, "90m");
    assert_string_equal(format_rough_duration(999600000).text, "1.00s");
    assert_string_equal(format_rough_duration(999400000).text, "999ms");
    assert_int_equal(parse_duration("1.5", &value, NULL), 0);
    assert_int_equal(value, 1500 * MILLISECOND);
    assert_int_equal(parse_size("1.5 GiB", &value, NULL), 0);
    assert_string_equal(format_size(value).text, "1536M");
}

static void nonsense_quantities_are_refused(UNUSED void **state)
{
    const char *texts[] = {"", "-1", "s", "1x", "1h30", "1..2", "99999999999999999999", "999999d"};
    uint64_t value;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        assert_int_equal(parse_duration(texts[i], &value, NULL), -EINVAL);
        assert_int_equal(parse_size(texts[i], &value, NULL), -EINVAL);
    }
}

static void a_percentage_needs_its_sign_and_reads_back_as_written(UNUSED void **state)
{
    const char *good[] = {"0%", "1%", "0.25%", "100%", "0.000001%"};
    const char *bad[] = {"", "%", "1", "0.01", "-1%", "1%%", "1%x", "1x%", "1,5%"};
    uint64_t value;
    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(parse_percent(good[i], &value, NULL), 0);
        assert_string_equal(format_percent(value).text, good[i]);
    }
    assert_int_equal(parse_percent("1.5 %", &value, NULL), 0);
    assert_int_equal(value, 3 * ONE_PERCENT / 2);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(parse_percent(bad[i], &value, NULL), -EINVAL);
}

static void any_bytes_are_repaired_into_utf8(UNUSED void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 5000; round++) {
        uint64_t bytes = next_random(&seed);
        AUTO_FREE char *repaired = utf8_repair((const char *)&bytes, 5);
        assert_true(utf8_is_valid(repaired, strlen(repaired)));
    }
    assert_false(utf8_is_valid("\xed\xa0\x80", 3));
    assert_false(utf8_is_valid("\xc0\xaf", 2));
}

static void terminal_controls_become_text(UNUSED void **state)
{
    AUTO_FREE char *text = text_printable("é\033[2J\n\xc2\x9b");
    assert_string_equal(text, "é\\x1b[2J\\x0a\\xc2\\x9b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(durations_and_sizes_read_as_people_write_them),
        cmocka_unit_test(nonsense_quantities_are_refused),
        cmocka_unit_test(a_percentage_needs_its_sign_and_reads_back_as_written),
        cmocka_unit_test(any_bytes_are_repaired_into_utf8),
        cmocka_unit_test(terminal_controls_become_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
