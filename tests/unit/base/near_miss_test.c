#include "unit.h"

#include "base/near_miss.h"

static const char *suggestion_for(const char *typed)
{
    static const char *const names[] = {
        "all",      "allow-unsafe-kernel", "pid",      "off-cpu", "exclude-comm",
        "max-size", "frequency",           "duration", "top",     "header",
    };
    struct near_miss miss = {.typed = typed};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        near_miss_consider(&miss, names[i]);
    return miss.name ? miss.name : "";
}

static void slips_and_abbreviations_get_their_name(UNUSED void **state)
{
    static const char *const pairs[][2] = {
        {"frequncy", "frequency"},
        {"frequncey", "frequency"},
        {"freq", "frequency"},
        {"uration", "duration"},
        {"udration", "duration"},
        {"offcpu", "off-cpu"},
        {"off_cpu", "off-cpu"},
        {"pids", "pid"},
        {"PID", "pid"},
        {"tpo", "top"},
        {"al", "all"},
        {"headers", "header"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
        assert_string_equal(suggestion_for(pairs[i][0]), pairs[i][1]);
}

static void other_words_get_nothing(UNUSED void **state)
{
    static const char *const words[] = {"wall", "call",   "alloc",        "tid",      "pod", "stop",
                                        "heap", "on-cpu", "include-comm", "min-size", "a",   ""};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        assert_string_equal(suggestion_for(words[i]), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slips_and_abbreviations_get_their_name),
        cmocka_unit_test(other_words_get_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
