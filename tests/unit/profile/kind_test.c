#include "unit.h"

#include "profile/kind.h"

#define AUTO_PROFILE CLEANUP(profile_freep) struct profile

static const struct kind *kind_with(const char *first, const char *second, const char *unit)
{
    AUTO_PROFILE *profile = profile_new();
    if (first)
        profile_add_sample_type(profile, first, "count");
    if (second)
        profile_add_sample_type(profile, second, unit);
    return kind_of(profile);
}

static void each_kind_is_known_by_its_own_sample_types(UNUSED void **state)
{
    FOR_EACH_KIND (kind, ALL_KINDS) {
        AUTO_PROFILE *profile = profile_new();
        kind_describe(&KINDS[kind], profile);
        assert_ptr_equal(kind_of(profile), &KINDS[kind]);
        assert_string_equal(profile_string(profile, profile->period_type.type),
                            KINDS[kind].period_type.type ?: kind_main_type(kind));
        assert_null(strchr(KINDS[kind].name, '_'));
        assert_true(KINDS[kind].metric && (KINDS[kind].if_empty || kind == KIND_OOM));
    }
}

static void a_kind_may_have_four_values(UNUSED void **state)
{
    const struct kind heap = {
        .values = {{"a", "count"}, {"b", "bytes"}, {"c", "count"}, {"d", "bytes"}},
        .main_value = 3};
    AUTO_PROFILE *profile = profile_new();
    kind_describe(&heap, profile);
    assert_int_equal(profile->sample_types.count, 4);
    assert_string_equal(profile_string(profile, profile->period_type.type), "d");
}

static void one_value_of_a_kind_is_enough(UNUSED void **state)
{
    assert_ptr_equal(kind_with(NULL, "cpu", "nanoseconds"), &KINDS[KIND_CPU]);
    assert_ptr_equal(kind_with("waits", NULL, NULL), &KINDS[KIND_OFF_CPU]);
    assert_ptr_equal(kind_with(NULL, "duration", "nanoseconds"), &KINDS[KIND_PROBE]);
}

static void an_unknown_kind_is_not_taken_for_cpu_time(UNUSED void **state)
{
    assert_null(kind_with("samples", "contention", "nanoseconds"));
    assert_null(kind_with("objects", "space", "bytes"));
    assert_null(kind_with("samples", "cpu", "seconds"));
    assert_null(kind_with("samples", NULL, NULL));
    assert_null(kind_with(NULL, NULL, NULL));
}

static void bare_samples_are_of_the_kind_of_their_period(UNUSED void **state)
{
    AUTO_PROFILE *profile = profile_new();
    kind_describe(&KINDS[KIND_CPU], profile);
    profile->sample_types.count = 1;
    assert_ptr_equal(kind_of(profile), &KINDS[KIND_CPU]);
}

static void only_stored_kinds_are_found_by_name(UNUSED void **state)
{
    enum profile_kind kind;
    struct error error;
    assert_int_equal(kind_parse_stored("off-cpu", &kind, &error), 0);
    assert_int_equal(kind, KIND_OFF_CPU);
    assert_int_equal(kind_parse_stored("probe", &kind, &error), -EINVAL);
    assert_string_equal(error.text, "'probe' is not one of cpu, off-cpu, memory, oom, heap");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_is_known_by_its_own_sample_types),
        cmocka_unit_test(a_kind_may_have_four_values),
        cmocka_unit_test(one_value_of_a_kind_is_enough),
        cmocka_unit_test(an_unknown_kind_is_not_taken_for_cpu_time),
        cmocka_unit_test(bare_samples_are_of_the_kind_of_their_period),
        cmocka_unit_test(only_stored_kinds_are_found_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
