#include "recorder/cuts.h"

#include <stdio.h>

#include "unit.h"

static void add(struct cut_sites *sites, enum cut_cause cause, const char *name, int number)
{
    struct cut cut = {.cause = cause};
    snprintf(cut.name, sizeof(cut.name), "%s%d", name, number);
    cut_sites_add(sites, KIND_CPU, &cut);
}

static void a_frequent_cut_is_found_in_a_flood_of_rare_ones(UNUSED void **state)
{
    struct cut_sites sites = {0};
    for (int i = 0; i < 10 * MAX_CUT_SITES; i++)
        add(&sites, CUT_NO_TABLES, "early", i % MAX_CUT_SITES);
    for (int i = 0; i < 10000; i++) {
        add(&sites, CUT_NO_TABLES, "rare", i);
        if (i % 10 == 0)
            add(&sites, CUT_NO_TABLES, "frequent", 0);
    }
    cut_sites_sort(&sites);
    assert_int_equal(sites.count, MAX_CUT_SITES);
    assert_string_equal(sites.items[0].cut.name, "frequent0");
    assert_int_equal(sites.items[0].samples, 1000);
}

static void each_cause_is_counted_and_told_apart(UNUSED void **state)
{
    struct cut_sites sites = {0};
    for (int cause = 0; cause < CUT_CAUSE_COUNT; cause++)
        add(&sites, cause, "lib", 0);
    assert_int_equal(sites.count, CUT_CAUSE_COUNT);
    for (size_t i = 0; i < sites.count; i++) {
        AUTO_FREE char *line = cut_site_describe(&sites.items[i]);
        assert_non_null(strstr(line, "1 truncated in lib0: "));
        assert_null(strstr(line, "(null)"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frequent_cut_is_found_in_a_flood_of_rare_ones),
        cmocka_unit_test(each_cause_is_counted_and_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
