#include "base/clock.h"
#include "runtime/simulation.h"
#include "unit.h"

#define START 0x10000

static uint8_t memory[2 * MAX_RECIPE_PIECE];

static struct simulation *simulate(struct recipe *recipe)
{
    for (size_t i = 0; i < sizeof(memory); i++)
        memory[i] = i + 1;
    struct simulation *simulation = simulation_new(recipe, START);
    simulation->memory = reader_of(memory, sizeof(memory));
    simulation->address = START;
    simulation->start = 2 * sizeof(struct recipe_head);
    return simulation;
}

static struct recipe_output open_output(struct simulation *simulation)
{
    return recipe_output_open(&simulation->plan, &simulation->sample);
}

static void expect_words(struct simulation *simulation, const uint64_t *words, size_t count)
{
    assert_int_equal(simulation_run(simulation), RECIPE_FINISHED);
    struct recipe_output output = open_output(simulation);
    assert_int_equal(reader_left(&output.reader), count * sizeof(*words));
    for (size_t i = 0; i < count; i++)
        assert_int_equal(reader_u64(&output.reader), words[i]);
    recipe_output_close(&output, NULL, false);
}

static void calculations_agree_with_c(UNUSED void **state)
{
    const uint64_t a = 0xf123456789abcdef, b = 13;
    const uint64_t expected[] = {a + b,  a - b,  a * b,           a / b, a & b, a | b, a ^ b,
                                 a << b, a >> b, (int64_t)a >> b, 3,     0,     36,    -0x11};
    struct recipe *recipe = recipe_new();
    for (int operation = RECIPE_ADD; operation <= RECIPE_COUNT_BITS; operation++)
        recipe_emit(recipe, recipe_calculate(recipe, a, operation, recipe_argument(recipe, b)));
    recipe_emit(recipe, recipe_calculate(recipe, a, RECIPE_DIVIDE, 0));
    recipe_emit(recipe, recipe_calculate(recipe, a, RECIPE_COUNT_BITS, -1));
    recipe_emit(recipe, recipe_signed(recipe, recipe_number(a), 1));
    struct simulation *simulation = simulate(recipe);
    expect_words(simulation, expected, ARRAY_SIZE(expected));
    simulation_free(simulation);
}

static void comparisons_agree_with_c(UNUSED void **state)
{
    const uint64_t numbers[] = {0, 1, 2, -1};
    for (size_t i = 0; i < 16; i++) {
        uint64_t a = numbers[i / 4], b = numbers[i % 4];
        int64_t c = a, d = b;
        const uint64_t expected[] = {a == b, a != b,  (a < b), a >= b,    (a > b),
                                     a <= b, (c < d), c >= d,  !!(a & b), !(a & b)};
        struct recipe *recipe = recipe_new();
        for (int comparison = RECIPE_EQUAL; comparison <= RECIPE_HAS_NO_BIT; comparison++) {
            struct recipe_label holds = recipe_label(recipe);
            struct recipe_value result = recipe_variable(recipe, 1);
            recipe_if(recipe, a, comparison, b, holds);
            recipe_set(recipe, result, 0);
            recipe_place(recipe, holds);
            recipe_emit(recipe, result);
        }
        struct simulation *simulation = simulate(recipe);
        expect_words(simulation, expected, ARRAY_SIZE(expected));
        simulation_free(simulation);
    }
}

static void neighbouring_loads_cost_one_read_in_each_sample(UNUSED void **state)
{
    struct recipe *recipe = recipe_new();
    for (size_t size = 1; size <= 8; size *= 2)
        recipe_emit(recipe, recipe_load(recipe, size, RECIPE_BIAS, 128 - size));
    recipe_emit(recipe, recipe_load(recipe, 2, recipe_address(recipe, 124), 3));
    struct simulation *simulation = simulate(recipe);
    expect_words(simulation, (uint64_t[]){0x80, 0x807f, 0x807f7e7d, 0x807f7e7d7c7b7a79, 0x8180}, 5);
    assert_int_equal(simulation->reads, 2);
    memory[127] = 0;
    expect_words(simulation, (uint64_t[]){0, 0x7f, 0x7f7e7d, 0x7f7e7d7c7b7a79, 0x8100}, 5);
    simulation_free(simulation);
}

static void a_seek_stops_at_each_word_that_its_sieve_passes(UNUSED void **state)
{
    struct recipe *recipe = recipe_new();
    struct recipe_sieve sieve = recipe_sieve(
        recipe, (struct recipe_sieve){recipe_number(START + 8 * 200), recipe_number(0xff),
                                      recipe_number(10), recipe_number(3), recipe_number(11)});
    struct recipe_value at = recipe_variable(recipe, START);
    struct recipe_label each = recipe_here(recipe);
    struct recipe_value word = recipe_seek(recipe, at, &sieve);
    recipe_emit(recipe, word);
    recipe_emit(recipe, recipe_subtract(recipe, at, START));
    recipe_if(recipe, word, RECIPE_NOT_EQUAL, 0, each);
    struct simulation *simulation = simulate(recipe);
    const uint64_t words[201] = {10, 9, 11, 13, [31] = 10, 12, [150] = 0x10b, [200] = 10};
    memcpy(memory, words, sizeof(words));
    expect_words(simulation, (uint64_t[]){10, 8 * 31, 12, 8 * 32, 0x10b, 8 * 150, 0, 8 * 200}, 8);
    simulation->memory.size = 1024;
    assert_int_equal(simulation_run(simulation), RECIPE_FAULTED);
    simulation_free(simulation);
}

static void pieces_are_cut_to_their_limit_and_failed_reads_can_be_handled(UNUSED void **state)
{
    struct recipe *recipe = recipe_new();
    struct recipe_label failed = recipe_label(recipe);
    recipe_emit_bytes(recipe, START + 'a' - 1, recipe_argument(recipe, -1), 3);
    recipe_on_fault(recipe, failed);
    recipe_emit_bytes(recipe, START - 1, 2, 2);
    recipe_emit(recipe, 1);
    recipe_place(recipe, failed);
    recipe_on_fault(recipe, NO_LABEL);
    recipe_emit_text(recipe, recipe_number(START + 0xfd), 100);
    struct simulation *simulation = simulate(recipe);
    assert_int_equal(simulation_run(simulation), RECIPE_FINISHED);
    struct recipe_output output = open_output(simulation);
    char text[8];
    assert_string_equal(recipe_read_text(&output.reader, text, sizeof(text)), "abc");
    assert_string_equal(recipe_read_text(&output.reader, text, sizeof(text)), "\xfe\xff");
    assert_false(output.reader.failed || reader_left(&output.reader));
    recipe_output_close(&output, NULL, false);
    simulation_free(simulation);
}

static void each_early_ending_marks_the_stack(UNUSED void **state)
{
    for (enum recipe_ending ending = RECIPE_FINISHED; ending <= RECIPE_OUT_OF_STEPS; ending++) {
        struct recipe *recipe = recipe_new();
        recipe_emit(recipe, 1);
        struct recipe_label again = recipe_here(recipe);
        if (ending == RECIPE_FAULTED)
            recipe_load_word(recipe, START, -8);
        else if (ending == RECIPE_FULL)
            recipe_emit_bytes(recipe, START, MAX_RECIPE_PIECE, MAX_RECIPE_PIECE);
        else if (ending != RECIPE_OUT_OF_STEPS)
            recipe_stop(recipe, ending);
        recipe_goto(recipe, again);
        struct simulation *simulation = simulate(recipe);
        assert_int_equal(simulation_run(simulation), ending);
        struct recipe_output output = open_output(simulation);
        assert_int_equal(output.ending, ending);
        struct stack_edits edits = {0};
        recipe_output_close(&output, &edits, false);
        assert_int_equal(edits.is_cut, ending != RECIPE_FINISHED);
        simulation_free(simulation);
    }
}

// Twice the same section, whose key is the thread's ID and whose size is the thread pointer.
static struct simulation *simulate_sections(void)
{
    struct recipe *recipe = recipe_new();
    for (int i = 0; i < 2; i++) {
        struct recipe_label failed = recipe_label(recipe);
        recipe_on_fault(recipe, failed);
        recipe_begin_kept_section(recipe, RECIPE_THREAD_ID);
        recipe_emit_bytes(recipe, START, RECIPE_THREAD_POINTER, MAX_RECIPE_PIECE);
        recipe_place(recipe, failed);
        recipe_end_section(recipe);
    }
    struct simulation *simulation = simulate(recipe);
    simulation->machine.values[INPUT_THREAD_POINTER] = MAX_RECIPE_PIECE;
    return simulation;
}

static size_t reads_of_run(struct simulation *simulation)
{
    simulation->reads = 0;
    assert_int_equal(simulation_run(simulation), RECIPE_FINISHED);
    return simulation->reads;
}

static void expect_sections(struct simulation *simulation, size_t size)
{
    struct recipe_output output = open_output(simulation);
    for (int i = 0; i < 2; i++) {
        struct reader section = recipe_read_section(&output);
        assert_false(section.failed);
        struct reader bytes = recipe_read_bytes(&section);
        assert_int_equal(reader_left(&bytes), size);
        assert_true(!size || memcmp(bytes.data, memory, size) == 0);
    }
    recipe_output_close(&output, NULL, false);
}

static void a_section_is_sent_until_a_sample_with_it_has_been_read(UNUSED void **state)
{
    struct simulation *simulation = simulate_sections();
    assert_int_equal(reads_of_run(simulation), 1);
    assert_int_equal(reads_of_run(simulation), 1);
    expect_sections(simulation, MAX_RECIPE_PIECE);
    assert_int_equal(reads_of_run(simulation), 0);
    expect_sections(simulation, MAX_RECIPE_PIECE);
    simulation->machine.salt++;
    assert_int_equal(reads_of_run(simulation), 1);
    simulation_free(simulation);
}

static void a_key_is_known_within_its_sample_and_once_it_has_a_digest(UNUSED void **state)
{
    struct recipe *recipe = recipe_new();
    for (int i = 0; i < 2; i++) {
        struct recipe_label known = recipe_label(recipe);
        recipe_if_known(recipe, recipe_number(7), known);
        recipe_emit(recipe, 1);
        recipe_place(recipe, known);
    }
    struct simulation *simulation = simulate(recipe);
    for (int round = 0; round < 3; round++) {
        reads_of_run(simulation);
        struct recipe_output output = open_output(simulation);
        uint64_t key, again;
        assert_int_equal(recipe_read_key(&output, &key), round < 2);
        assert_true(round == 2 || reader_u64(&output.reader) == 1);
        assert_false(recipe_read_key(&output, &again) || reader_left(&output.reader));
        assert_int_equal(again, key);
        assert_int_equal(recipe_find_digest(&output, key).size, round == 2 ? 5 : 0);
        if (round == 1)
            recipe_keep_digest(&output, key, reader_of(memory, 5));
        recipe_output_close(&output, NULL, false);
    }
    simulation_free(simulation);
}

static void a_section_with_a_failed_read_is_not_kept(UNUSED void **state)
{
    struct simulation *simulation = simulate_sections();
    simulation->memory.size = 0;
    reads_of_run(simulation);
    expect_sections(simulation, 0);
    simulation->memory.size = sizeof(memory);
    reads_of_run(simulation);
    expect_sections(simulation, MAX_RECIPE_PIECE);
    simulation_free(simulation);
}

static void kept_sections_are_bounded_and_none_is_missed(UNUSED void **state)
{
    struct simulation *simulation = simulate_sections();
    const struct recipe_store *store = &simulation->plans.recipes;
    for (uint64_t i = 0; i < 2000; i++) {
        simulation->record.time = clock_monotonic() + (i > 500 ? 60 * SECOND : 0);
        simulation->machine.values[INPUT_THREAD_ID] = i % 2 ? i : 0;
        reads_of_run(simulation);
        expect_sections(simulation, MAX_RECIPE_PIECE);
        assert_true((store->young.count + store->old.count) * MAX_RECIPE_PIECE < 5 * MIB);
    }
    simulation_free(simulation);
}

static void equal_recipes_share_a_slot_and_one_in_use_is_never_replaced(UNUSED void **state)
{
    struct recipe_store store = {.said_full = true};
    static struct recipe_code code;
    struct recipe_call calls[MAX_RECIPES + 1];
    for (size_t i = 0; i <= MAX_RECIPES; i++) {
        code.hash = i + 1;
        assert_int_equal(recipe_store_take(&store, -1, &code, i, &calls[i]), i < MAX_RECIPES);
    }
    recipe_store_release(&store, &calls[5]);
    for (int i = 0; i < 2; i++) {
        assert_true(recipe_store_take(&store, -1, &code, i, &calls[i]));
        assert_int_equal(calls[i].slot, calls[5].slot);
    }
}

static void one_cgroup_holds_at_most_half_of_the_slots(UNUSED void **state)
{
    enum {
        GREEDY = 1,
        OTHER
    };
    struct recipe_store store = {.said_full = true};
    static struct recipe_code code;
    struct recipe_call calls[MAX_RECIPES], call;
    for (size_t i = 0; i < MAX_RECIPES; i++) {
        code.hash = i + 1;
        assert_int_equal(recipe_store_take(&store, -1, &code, GREEDY, &calls[i]),
                         i < MAX_RECIPES / 2);
    }
    assert_true(recipe_store_take(&store, -1, &code, OTHER, &call));
    // Sharing a slot takes none.
    assert_true(recipe_store_take(&store, -1, &code, GREEDY, &call));
    code.hash++;
    assert_false(recipe_store_take(&store, -1, &code, GREEDY, &call));
    recipe_store_release(&store, &calls[0]);
    assert_true(recipe_store_take(&store, -1, &code, GREEDY, &call));
}

static void a_cgroup_cannot_pass_its_half_by_reviving_unused_slots(UNUSED void **state)
{
    struct recipe_store store = {.said_full = true};
    static struct recipe_code code;
    struct recipe_call call;
    for (code.hash = 1; code.hash <= MAX_RECIPES; code.hash++) {
        assert_true(recipe_store_take(&store, -1, &code, 1, &call));
        recipe_store_release(&store, &call);
    }
    for (code.hash = 1; code.hash <= MAX_RECIPES; code.hash++)
        assert_int_equal(recipe_store_take(&store, -1, &code, 1, &call),
                         code.hash <= MAX_RECIPES / 2);
}

static void a_process_without_a_slot_gets_one_that_comes_free(UNUSED void **state)
{
    struct simulation *simulation = simulate(recipe_new());
    struct recipe_store *store = &simulation->plans.recipes;
    static struct recipe_code code;
    struct recipe_call call;
    store->said_full = true;
    recipe_plan_stop(&simulation->plan);
    for (code.hash = 1; code.hash <= MAX_RECIPES; code.hash++)
        assert_true(recipe_store_take(store, -1, &code, code.hash, &call));
    recipe_plan_start_for_process(&simulation->plan, recipe_new(), &simulation->sample, START);
    for (int i = 0; i < 3; i++) {
        if (i == 1)
            recipe_store_release(store, &call);
        simulation_run(simulation);
        struct recipe_output output = open_output(simulation);
        assert_int_equal(output.is_own, i == 2);
        recipe_output_close(&output, &(struct stack_edits){0}, !output.is_own);
    }
    simulation_free(simulation);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calculations_agree_with_c),
        cmocka_unit_test(comparisons_agree_with_c),
        cmocka_unit_test(neighbouring_loads_cost_one_read_in_each_sample),
        cmocka_unit_test(a_seek_stops_at_each_word_that_its_sieve_passes),
        cmocka_unit_test(pieces_are_cut_to_their_limit_and_failed_reads_can_be_handled),
        cmocka_unit_test(each_early_ending_marks_the_stack),
        cmocka_unit_test(a_section_is_sent_until_a_sample_with_it_has_been_read),
        cmocka_unit_test(a_key_is_known_within_its_sample_and_once_it_has_a_digest),
        cmocka_unit_test(a_section_with_a_failed_read_is_not_kept),
        cmocka_unit_test(kept_sections_are_bounded_and_none_is_missed),
        cmocka_unit_test(equal_recipes_share_a_slot_and_one_in_use_is_never_replaced),
        cmocka_unit_test(one_cgroup_holds_at_most_half_of_the_slots),
        cmocka_unit_test(a_cgroup_cannot_pass_its_half_by_reviving_unused_slots),
        cmocka_unit_test(a_process_without_a_slot_gets_one_that_comes_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
