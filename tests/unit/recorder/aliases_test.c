#include "recorder/aliases.h"

#include "unit.h"

struct call {
    const char *name;
    struct alias alias;
    const char *shown;
};

static void expect(const struct call *calls, size_t count)
{
    struct profile *profile = profile_new();
    struct aliases aliases = {0};
    for (size_t i = 0; i < count; i++) {
        struct profile_function function = {.name = profile_add_string(profile, calls[i].name)};
        vec_push(&profile->lines, {.function = profile_add_function(profile, function)});
        aliases_add(&aliases, profile, i, calls[i].alias);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t name = profile_function(profile, profile->lines.items[i].function)->name;
        assert_string_equal(profile_string(profile, name), calls[i].shown);
    }
    aliases_free(&aliases);
    profile_free(profile);
}

static void the_best_name_serves_all_calls_of_the_function_that_had_it(UNUSED void **state)
{
    const struct call calls[] = {{"none", {1, 0}, "best"}, {"f", {1, 1}, "best"},
                                 {"g", {1, 1}, "best"},    {"best", {1, 2}, "best"},
                                 {"none", {1, 0}, "best"}, {"none", {2, 0}, "none"},
                                 {"f", {3, 1}, "best"},    {"best", {3, 2}, "best"}};
    expect(calls, ARRAY_SIZE(calls));
}

static void a_rival_on_the_same_line_leaves_each_call_its_own_name(UNUSED void **state)
{
    const struct call calls[] = {{"none", {1, 0}, "none"},
                                 {"old", {1, 1}, "old"},
                                 {"new", {2, 1}, "new"},
                                 {"none", {2, 0}, "none"}};
    expect(calls, ARRAY_SIZE(calls));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_best_name_serves_all_calls_of_the_function_that_had_it),
        cmocka_unit_test(a_rival_on_the_same_line_leaves_each_call_its_own_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
