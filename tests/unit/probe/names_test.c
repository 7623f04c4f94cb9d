#include "unit.h"

#include "probe/name_match.h"
#include "site/spec.h"

static void assert_spec(const char *text, const char *file, const char *function,
                        enum probe_mode mode)
{
    CLEANUP(probe_spec_free) struct probe_spec spec;
    assert_int_equal(probe_spec_parse(text, &spec, NULL), 0);
    assert_string_equal(spec.file ? spec.file : "(kernel)", file);
    assert_string_equal(spec.function, function);
    assert_int_equal(spec.mode, mode);
}

static void colons_in_a_name_are_not_separators(UNUSED void **state)
{
    assert_spec("app:f", "app", "f", PROBE_CALLS);
    assert_spec("app:entry", "app", "entry", PROBE_CALLS);
    assert_spec("app:Table::entry", "app", "Table::entry", PROBE_CALLS);
    assert_spec("app:Table::entry:entry", "app", "Table::entry", PROBE_ENTRY);
    assert_spec("kernel:vfs_read:return", "(kernel)", "vfs_read", PROBE_RETURN);
    assert_spec("./kernel:f", "./kernel", "f", PROBE_CALLS);
    const char *const wrong[] = {"", "app", "app:", ":f", "app::return"};
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        assert_int_equal(probe_spec_check(wrong[i], NULL), -EINVAL);
}

static bool means(const char *wanted, const char *name, const char *bare_name)
{
    CLEANUP(name_match_free) struct name_match match;
    name_match_init(&match, wanted);
    return name_match_is_close(&match, bare_name) && name_match_test(&match, name);
}

static void template_arguments_are_optional(UNUSED void **state)
{
    assert_true(means("a::B::f", "a::B<std::pair<int, int> >::f<char>", "f<char>"));
    assert_true(means("a::B<int>::f", "a::B<int>::f", "f"));
    assert_true(means("B::operator<<", "B<int>::operator<<", "operator<<"));
    assert_true(means("<a::B as c::D>::f", "<a::B as c::D>::f", "f<u8>"));
    assert_false(means("a::B<int>::f", "a::B<long>::f", "f"));
    assert_false(means("B::operator<", "B::operator<<", "operator<<"));
    assert_false(means("f", "a::f", "f"));
}

static void the_nearest_names_are_suggested_first(UNUSED void **state)
{
    CLEANUP(name_match_free) struct name_match match;
    name_match_init(&match, "parse");
    const char *const names[] = {"parse_request", "unrelated", "parsed", "Url::parse", "parsed"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_false(name_match_test(&match, names[i]));
    AUTO_BUFFER text = {0};
    name_match_suggest(&match, &text);
    assert_string_equal(text.data, "Url::parse, parsed or parse_request");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(colons_in_a_name_are_not_separators),
        cmocka_unit_test(template_arguments_are_optional),
        cmocka_unit_test(the_nearest_names_are_suggested_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
