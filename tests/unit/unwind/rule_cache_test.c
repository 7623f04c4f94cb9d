#include "unwind/rule_cache.h"

#include "unit.h"
#include "unwind/rule_tables.h"

static void add_row(struct rule_tables *tables, size_t end, int32_t frame_size, bool lacks_call)
{
    struct rule_draft draft;
    rule_draft_begin(&draft, RULE_STEPS, 7, frame_size);
    rule_tables_add_row(tables, end, frame_size ? &draft : NULL, lacks_call);
}

// Empties the tables.
static bool hand_over(struct rule_tables *tables, struct rule_cache *cache, uint64_t object_id)
{
    AUTO_BUFFER encoded = {0};
    rule_tables_encode(tables, &encoded);
    rule_tables_free(tables);
    return rule_cache_add(cache, object_id, reader_of(encoded.data, encoded.size));
}

// Each row has a frame size of its own, from `first` on.
static void add_dense_region(struct rule_cache *cache, uint64_t object_id, uint64_t region,
                             int32_t first)
{
    struct rule_tables tables = {0};
    rule_tables_begin(&tables, region * RULE_REGION_SIZE);
    for (size_t i = 0; i < RULE_REGION_SIZE / 8; i++)
        add_row(&tables, 8 * (i + 1), first + i, false);
    assert_true(hand_over(&tables, cache, object_id));
}

// 0 if there is no rule.
static int32_t frame_size_at(struct rule_cache *cache, uint64_t object_id, uint64_t offset)
{
    const struct rule *rule = rule_cache_find(cache, object_id, offset).rule;
    return rule ? rule_steps(rule)[0].offset : 0;
}

static void each_view_of_a_file_has_its_own_rows(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    struct rule_tables tables = {0};
    const uint64_t start = 3 * RULE_REGION_SIZE, derived = start | RULE_VIEW_DERIVED;
    rule_tables_begin(&tables, start);
    add_row(&tables, 10, 8, true);
    add_row(&tables, 2000, 0, false);
    add_row(&tables, RULE_REGION_SIZE, 16, false);
    rule_tables_begin(&tables, derived);
    add_row(&tables, 10, 32, false);
    add_row(&tables, RULE_PATCH_SIZE, 24, true);
    assert_true(hand_over(&tables, cache, 1));
    const uint64_t expected[][3] = {{start - 1, 0, false},
                                    {start, 8, false},
                                    {start + 9, 8, true},
                                    {start + 10, 0, false},
                                    {start + 2000, 16, false},
                                    {start + RULE_REGION_SIZE - 1, 16, false},
                                    {start + RULE_REGION_SIZE, 0, false},
                                    {derived + 9, 32, false},
                                    {derived + RULE_PATCH_SIZE - 1, 24, true},
                                    {derived + RULE_PATCH_SIZE, 0, false}};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        uint64_t offset = expected[i][0];
        assert_int_equal(frame_size_at(cache, 1, offset), expected[i][1]);
        assert_int_equal(rule_cache_find(cache, 1, offset).cannot_return_here, expected[i][2]);
        assert_int_equal(frame_size_at(cache, 2, offset), 0);
        assert_null(rule_cache_find(cache, 1, start | RULE_VIEW_CALLS).rule);
    }
    rule_cache_free(cache);
}

static void a_call_reaches_its_callee_and_little_else(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 10000; round++) {
        uint64_t first = (int32_t)next_random(&seed), size = 1 + next_random(&seed) % 4096;
        uint16_t reach = call_reach_of(first, first + size - 1);
        assert_true(call_reaches(reach, first) && call_reaches(reach, first + size - 1));
        assert_false(call_reaches(reach, first - 16) || call_reaches(reach, first + 2 * size + 48));
        assert_true(call_reaches(CALL_REACHES_ANYWHERE, first));
    }
}

static void tables_that_are_not_sound_are_refused(UNUSED void **state)
{
    enum {
        NONE,
        SHORT,
        LONG,
        BACKWARD,
        NO_SUCH_RULE,
        UNALIGNED,
        ODD_SIZE,
        BAD_STEP,
        FAULTS
    };
    for (int fault = NONE; fault < FAULTS; fault++) {
        struct rule_cache *cache = rule_cache_new(1);
        struct rule_tables tables = {0};
        rule_tables_begin(&tables, RULE_VIEW_DERIVED);
        add_row(&tables, 10, 8, false);
        add_row(&tables, 20, 16, false);
        add_row(&tables, RULE_PATCH_SIZE, 8, false);
        struct rule_row *rows = tables.rows.items;
        rows[2].last += (fault == LONG) - (fault == SHORT);
        rows[1].last = fault == BACKWARD ? rows[0].last : rows[1].last;
        rows[1].rule += fault == NO_SUCH_RULE;
        tables.heads.items->start += fault == UNALIGNED;
        tables.heads.items->size *= 1 + (fault == ODD_SIZE);
        if (fault == BAD_STEP)
            ((struct rule_step *)rule_steps(rule_set_get(&tables.rules, 1)))->base = REGISTER_COUNT;
        assert_int_equal(hand_over(&tables, cache, 1), fault == NONE);
        assert_int_equal(frame_size_at(cache, 1, RULE_VIEW_DERIVED), fault == NONE ? 8 : 0);
        rule_cache_free(cache);
    }
}

static void an_answer_is_never_that_of_another_file_or_offset(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    static const uint64_t ids[] = {1, 2, 1 + (1ULL << 27), 1 + (1ULL << 32)};
    static const uint64_t regions[] = {0, 1, 4 * GIB / RULE_REGION_SIZE};
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < ARRAY_SIZE(ids) * ARRAY_SIZE(regions); i++) {
            uint64_t id = ids[i % ARRAY_SIZE(ids)], region = regions[i / ARRAY_SIZE(ids)];
            int32_t first = 1 + i * 10000;
            if (!round)
                add_dense_region(cache, id, region, first);
            for (size_t at = 0; at < 2 * RULE_REGION_SIZE; at++)
                assert_int_equal(frame_size_at(cache, id, region * RULE_REGION_SIZE + at / 2),
                                 first + at / 16);
        }
    }
    rule_cache_free(cache);
}

static void the_cache_stays_bounded_and_keeps_the_region_in_use(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    add_dense_region(cache, 1, 0, 1);
    add_dense_region(cache, 1, 1, 1);
    for (uint64_t i = 0; i < 600; i++) {
        add_dense_region(cache, 2 + i / 4, i, 1);
        assert_int_equal(frame_size_at(cache, 2 + i / 4, i * RULE_REGION_SIZE + 8), 2);
        assert_int_equal(frame_size_at(cache, 1, 16), 3);
        assert_true(rule_cache_memory(cache) <= 9 * MIB);
    }
    assert_int_equal(frame_size_at(cache, 1, RULE_REGION_SIZE), 0);
    rule_cache_free(cache);
}

static void a_file_with_endless_rules_loses_only_its_own(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    add_dense_region(cache, 1, 0, 1);
    for (int32_t i = 0; i < 100; i++) {
        add_dense_region(cache, 2, i, 1 + i * 10000);
        assert_in_range(frame_size_at(cache, 2, 0), 0, 1);
        assert_int_equal(frame_size_at(cache, 2, (i + 1) * RULE_REGION_SIZE - 1), i * 10000 + 4096);
    }
    assert_int_equal(frame_size_at(cache, 2, 0), 0);
    assert_int_equal(frame_size_at(cache, 1, 0), 1);
    rule_cache_free(cache);
}

static void a_forgotten_file_leaves_nothing_behind(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    add_dense_region(cache, 1, 0, 8);
    size_t memory = rule_cache_memory(cache);
    add_dense_region(cache, 2, 0, 16);
    assert_int_equal(frame_size_at(cache, 2, 0), 16);
    rule_cache_forget(cache, 2);
    rule_cache_forget(cache, 3);
    assert_int_equal(frame_size_at(cache, 2, 0), 0);
    assert_int_equal(frame_size_at(cache, 1, 0), 8);
    assert_int_equal(rule_cache_memory(cache), memory);
    rule_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_view_of_a_file_has_its_own_rows),
        cmocka_unit_test(a_call_reaches_its_callee_and_little_else),
        cmocka_unit_test(tables_that_are_not_sound_are_refused),
        cmocka_unit_test(an_answer_is_never_that_of_another_file_or_offset),
        cmocka_unit_test(the_cache_stays_bounded_and_keeps_the_region_in_use),
        cmocka_unit_test(a_file_with_endless_rules_loses_only_its_own),
        cmocka_unit_test(a_forgotten_file_leaves_nothing_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
