#include "unit.h"

#include "base/text.h"
#include "report/outline.h"

#define MEMORY_LIMIT (256 * KIB)
#define NOISE_SAMPLES 5000

static void add_stack(struct profile *profile, const uint32_t *stack, size_t depth, int64_t pid,
                      int64_t value)
{
    struct profile_label label = {.key = profile_add_string(profile, "pid"), .number = pid};
    struct profile_sample sample = {profile_add_stack(profile, stack, depth),
                                    profile_add_label_set(profile, &label, 1)};
    profile_add_sample(profile, sample, &value);
}

// main calls hot, which is as heavy as a mass of stacks and processes that never come again.
static struct profile *noisy_profile(uint64_t *seed)
{
    struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    uint32_t entry = profile_add_named_location(profile, "main");
    add_stack(profile, (uint32_t[]){profile_add_named_location(profile, "hot"), entry}, 2, 1,
              NOISE_SAMPLES);
    for (int i = 0; i < NOISE_SAMPLES; i++) {
        uint32_t stack[] = {profile_add_location(profile, 0, next_random(seed)),
                            profile_add_location(profile, 0, next_random(seed) % 50), entry};
        add_stack(profile, stack, ARRAY_SIZE(stack), next_random(seed), 1);
    }
    return profile;
}

static struct profile *timed(struct profile *profile)
{
    profile->has_moments = true;
    for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
        struct profile_moment moment = {
            .time = i, .count = *profile_values(profile, i), .sample = i, .tid = 1 + i % 7};
        profile_add_moment(profile, moment);
    }
    return profile;
}

static void pruning_bounds_memory_and_keeps_totals_and_heavy_calls(UNUSED void **state)
{
    struct call_tree_options options = {.memory_limit = MEMORY_LIMIT, .group_by_all_labels = true};
    CLEANUP(call_tree_freep) struct call_tree *tree = call_tree_new(&options);
    uint64_t seed = 1;
    for (int round = 0; round < 10; round++) {
        CLEANUP(profile_freep) struct profile *profile = noisy_profile(&seed);
        assert_int_equal(call_tree_add(tree, profile, SIDE_SHOWN, NULL), 0);
        assert_true(call_tree_memory(tree) <= MEMORY_LIMIT);
    }
    assert_true(tree->is_pruned);
    call_tree_finish(tree);
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_CHANGE);
    AUTO_FREE function_rows functions = {0};
    outline_functions(&outline, 0, &functions);
    function_rows_sort(&functions, FUNCTIONS_BY_TOTAL);
    assert_string_equal(functions.items[0].name, "main");
    assert_int_equal(functions.items[0].total.of[SIDE_SHOWN], 20 * NOISE_SAMPLES);
    assert_int_equal(functions.items[0].self.of[SIDE_SHOWN], 0);
    assert_string_equal(functions.items[1].name, "hot");
    assert_int_equal(functions.items[1].self.of[SIDE_SHOWN], 10 * NOISE_SAMPLES);
}

static void tracks_follow_their_samples_through_pruning(UNUSED void **state)
{
    struct call_tree_options options = {.memory_limit = MEMORY_LIMIT, .max_moments = SIZE_MAX};
    CLEANUP(call_tree_freep) struct call_tree *tree = call_tree_new(&options);
    uint64_t seed = 1;
    for (int round = 0; round < 3; round++) {
        CLEANUP(profile_freep) struct profile *profile = timed(noisy_profile(&seed));
        assert_int_equal(call_tree_add(tree, profile, SIDE_SHOWN, NULL), 0);
    }
    assert_true(tree->is_pruned);
    AUTO_FREE int64_t *sums = xcalloc(tree->cells.count, sizeof(*sums));
    VEC_FOREACH (moment, &tree->tracks.moments)
        sums[tree->tracks.samples.items[moment->sample].cell] += moment->amount;
    VEC_FOREACH (cell, &tree->cells)
        assert_int_equal(sums[cell - tree->cells.items], cell->amount.of[SIDE_SHOWN]);
}

static void past_their_limit_tracks_hold_nothing_rather_than_a_part(UNUSED void **state)
{
    struct call_tree_options options = {.max_moments = 2 * NOISE_SAMPLES};
    CLEANUP(call_tree_freep) struct call_tree *tree = call_tree_new(&options);
    uint64_t seed = 1;
    for (int round = 0; round < 3; round++) {
        CLEANUP(profile_freep) struct profile *profile = timed(noisy_profile(&seed));
        assert_int_equal(call_tree_add(tree, profile, SIDE_SHOWN, NULL), 0);
        assert_int_equal(tree->tracks.has_too_many, round > 0);
        assert_int_equal(tree->tracks.moments.count, round ? 0 : NOISE_SAMPLES + 1);
    }
}

// work calls itself from ever other lines, and most of the time goes to one line of the innermost.
static void lines_go_before_any_call_does(UNUSED void **state)
{
    const uint32_t line_count = 20000, hot_location = 7;
    CLEANUP(profile_freep) struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    struct profile_function work = {.name = profile_add_string(profile, "work")};
    struct profile_line line = {.function = profile_add_function(profile, work)};
    while (line.line++ < line_count)
        profile_set_lines(profile, profile_add_location(profile, 0, 0), &line, 1);
    for (uint32_t id = 1; id <= line_count; id++) {
        add_stack(profile, (uint32_t[]){id, id}, 2, 1, 1);
        add_stack(profile, (uint32_t[]){hot_location, id}, 2, 1, 2);
    }
    struct call_tree_options options = {.keeps_lines = true, .memory_limit = MEMORY_LIMIT};
    CLEANUP(call_tree_freep) struct call_tree *tree = call_tree_new(&options);
    assert_int_equal(call_tree_add(tree, profile, SIDE_SHOWN, NULL), 0);
    assert_true(call_tree_memory(tree) <= MEMORY_LIMIT);
    assert_false(tree->is_pruned);
    call_tree_finish(tree);
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_NAME);
    assert_int_equal(outline.rows.count, 3);
    assert_int_equal(outline.rows.items[2].self.of[SIDE_SHOWN], 3 * line_count);
    assert_int_equal(call_tree_site(tree, outline.rows.items[2].site)->line, hot_location);
}

static void a_recursive_caller_counts_once(UNUSED void **state)
{
    CLEANUP(profile_freep) struct profile *profile = profile_new();
    profile_add_sample_type(profile, "samples", "count");
    uint32_t entry = profile_add_named_location(profile, "main");
    uint32_t walk = profile_add_named_location(profile, "walk");
    add_stack(profile, (uint32_t[]){walk, walk, walk, entry}, 4, 1, 5);
    add_stack(profile, (uint32_t[]){walk, entry}, 2, 1, 2);
    CLEANUP(call_tree_freep) struct call_tree *tree = call_tree_new(NULL);
    assert_int_equal(call_tree_add(tree, profile, SIDE_SHOWN, NULL), 0);

    call_tree_finish(tree);
    AUTO_OUTLINE outline = outline_of(tree, OUTLINE_BY_NAME);
    AUTO_FREE function_rows callers = {0};
    outline_callers(&outline, call_tree_intern(tree, "walk"), &callers);
    assert_int_equal(callers.count, 2);
    VEC_FOREACH (caller, &callers) {
        bool is_main = text_equal(caller->name, "main");
        assert_int_equal(caller->self.of[SIDE_SHOWN], is_main ? 2 : 5);
        assert_int_equal(caller->total.of[SIDE_SHOWN], is_main ? 7 : 5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pruning_bounds_memory_and_keeps_totals_and_heavy_calls),
        cmocka_unit_test(tracks_follow_their_samples_through_pruning),
        cmocka_unit_test(past_their_limit_tracks_hold_nothing_rather_than_a_part),
        cmocka_unit_test(lines_go_before_any_call_does),
        cmocka_unit_test(a_recursive_caller_counts_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
