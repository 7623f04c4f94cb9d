#include "unit.h"

#include "base/intern.h"
#include "base/reader.h"
#include "base/u64map.h"

static void map_agrees_with_an_array_through_puts_and_removes(UNUSED void **state)
{
    struct u64map map = {0};
    void *model[300] = {0};
    uint64_t seed = 1;
    for (uintptr_t step = 1; step < 50000; step++) {
        uint64_t key = next_random(&seed) % ARRAY_SIZE(model);
        void *value = next_random(&seed) % 2 ? (void *)step : NULL;
        assert_ptr_equal(value ? u64map_put(&map, key, value) : u64map_remove(&map, key),
                         model[key]);
        model[key] = value;
    }
    for (size_t key = 0; key < ARRAY_SIZE(model); key++)
        assert_ptr_equal(u64map_get(&map, key), model[key]);
    u64map_free(&map);
}

static void interned_keys_keep_their_id_and_place(UNUSED void **state)
{
    struct intern table = {0};
    assert_int_equal(intern_add(&table, NULL, 0), 0);
    const void *first = intern_bytes(&table, intern_add(&table, "abc", 3));
    for (uint64_t key = 0; key < 20000; key++)
        assert_int_equal(intern_add(&table, &key, sizeof(key)), key + 2);
    assert_int_equal(intern_add(&table, "abc", 3), 1);
    assert_int_equal(intern_find(&table, "ab", 2), INTERN_NONE);
    assert_string_equal(first, "abc");
    intern_free(&table);
}

static void splice_replaces_a_run(UNUSED void **state)
{
    AUTO_VEC(char) letters = {0};
    vec_append(&letters, "abcde", 6);
    vec_splice(&letters, 1, 2, "XYZ", 3);
    assert_string_equal(letters.items, "aXYZde");
    vec_splice(&letters, 0, 4, NULL, 0);
    assert_string_equal(letters.items, "de");
}

static void reader_fails_for_good_past_its_end(UNUSED void **state)
{
    struct reader reader = reader_of("\xe5\x8e\x26\x7f"
                                     "ab",
                                     6);
    assert_int_equal(reader_uleb(&reader), 624485);
    assert_int_equal(reader_sleb(&reader), -1);
    assert_string_equal(reader_string(&reader), "");
    assert_true(reader.failed);
    assert_int_equal(reader_u8(&reader), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_an_array_through_puts_and_removes),
        cmocka_unit_test(interned_keys_keep_their_id_and_place),
        cmocka_unit_test(splice_replaces_a_run),
        cmocka_unit_test(reader_fails_for_good_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
