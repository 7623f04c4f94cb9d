#include "output/upload_settings.h"

#include "unit.h"

static void assert_shown(const char *key, const char *value, const char *expected)
{
    AUTO_FREE char *shown = upload_hide_secrets(key, value);
    assert_string_equal(shown, expected);
}

static void secrets_are_hidden(UNUSED void **state)
{
    assert_shown("upload", "http://host:4040/base", "http://host:4040/base");
    assert_shown("upload", "https://me:secret@host/", "https://***@host/");
    assert_shown("upload", "https://me:se/c@ret@host", "https://***@host");
    assert_shown("upload", "https://host/in?key=secret", "https://host/in?***");
    assert_shown("header", "X-Key: secret", "X-Key: ***");
    assert_shown("token-file", "/etc/token", "/etc/token");
}

static void bad_urls_are_refused_without_being_repeated(UNUSED void **state)
{
    const char *good[] = {"", "http://host", "HTTPS://me:p%40ss@[::1]:1/a?b=c"};
    const char *bad[] = {"secret:4040",        "file:///secret",          "http://secret@",
                         "http://h/secret x",  "http://me:secret/x@host", "http://:1/secret",
                         "http://a:secret@b@c"};
    struct error error;
    for (size_t i = 0; i < ARRAY_SIZE(good); i++)
        assert_int_equal(upload_check_url(good[i], &error), 0);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        assert_int_equal(upload_check_url(bad[i], &error), -EINVAL);
        assert_null(strstr(error.text, "secret"));
    }
}

static void a_header_is_one_named_line(UNUSED void **state)
{
    assert_int_equal(upload_check_header("X-Scope-OrgID: a b", NULL), 0);
    const char *bad[] = {"", ": a", "X-Key=a", "X Key: a", "X-Key: a\r\nHost: b"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(upload_check_header(bad[i], NULL), -EINVAL);
}

static void files_must_be_readable(UNUSED void **state)
{
    struct upload_settings settings = {.url = "http://host", .token_file = "/no/such/file"};
    assert_int_equal(upload_settings_check(&settings, NULL), -ENOENT);
    settings.token_file = "/";
    assert_int_equal(upload_settings_check(&settings, NULL), -EISDIR);
    settings.token_file = "";
    assert_int_equal(upload_settings_check(&settings, NULL), 0);
    settings.key_file = "/dev/null";
    assert_int_equal(upload_settings_check(&settings, NULL), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_hidden),
        cmocka_unit_test(bad_urls_are_refused_without_being_repeated),
        cmocka_unit_test(a_header_is_one_named_line),
        cmocka_unit_test(files_must_be_readable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
