// What a real Node.js shows only by chance: a heap that changes at the worst moment, or is hostile.
#include "runtime/simulation.h"
#include "runtime/v8/code.h"
#include "runtime/v8/leaf.h"
#include "runtime/v8/wasm.h"
#include "runtime/v8_constants.h"
#include "unit.h"

#define START 0x10000
#define STACK_WORDS 1024
#define ONE_BYTE_STRING V8_STRING_IS_ONE_BYTE
#define SMI(number) ((uint64_t)(number) << V8_SMI_SHIFT)
#define CONTEXT V8_TAG

// The stack comes first, and then the heap.
static uint64_t memory[8 * STACK_WORDS];
static size_t used, reads;
static struct v8_layout layout = {.is = {MADE_UP_V8_CONSTANTS, .major = 11, .minor = 3}};

static int start_afresh(UNUSED void **state)
{
    memset(memory, 0, sizeof(memory));
    used = STACK_WORDS;
    reads = 0;
    layout.version = v8_version_of(&layout.is);
    return 0;
}

static uint64_t address_of(size_t word)
{
    return START + word * V8_WORD;
}

static uint64_t *field(uint64_t object, size_t offset)
{
    return &memory[(object - V8_TAG + offset - START) / V8_WORD];
}

static uint64_t new_object(uint16_t type, size_t size)
{
    uint64_t map = address_of(used) + V8_TAG, object = map + 2 * V8_WORD;
    used += 3 + size / V8_WORD;
    *field(map, V8_WORD) = SMI(type);
    *field(object, 0) = map;
    return object;
}

static uint64_t new_string(const char *text)
{
    uint64_t string = new_object(ONE_BYTE_STRING, V8_STRING_DATA + strlen(text));
    *field(string, V8_WORD) = SMI(strlen(text));
    memcpy(field(string, V8_STRING_DATA), text, strlen(text));
    return string;
}

struct function {
    uint64_t function, shared, scope, script;
};

static struct function new_function(const char *name, const char *source, int script_number)
{
    struct function made = {.function = new_object(0, 32)};
    made.shared = *field(made.function, 24) = new_object(layout.is.shared_type, 56);
    made.scope = *field(made.shared, 16) = new_object(layout.is.scope_type, 64);
    made.script = *field(made.shared, 32) = new_object(layout.is.script_type, 96);
    *field(made.shared, 48) = SMI(1);
    *field(made.scope, 32) = new_string(name);
    *field(made.script, V8_SCRIPT_SOURCE) = new_string(source);
    *field(made.script, V8_SCRIPT_NAME) = new_string("a.js");
    *field(made.script, V8_SCRIPT_ID) = SMI(script_number);
    return made;
}

// ---- Within the sample ----

static struct simulation *simulate(uint64_t fp)
{
    struct recipe *recipe = recipe_new();
    v8_snapshot_recipe(recipe, &layout, &(struct v8_snapshot_options){.code_size = START});
    struct simulation *simulation = simulation_new(recipe, 0);
    simulation->memory = reader_of(memory, sizeof(memory));
    simulation->address = START;
    simulation->machine.values[recipe_sp().index] = START;
    simulation->machine.values[recipe_fp().index] = fp;
    return simulation;
}

static void put_frame(size_t word, uint64_t function)
{
    memory[word - 1] = CONTEXT;
    memory[word - 2] = function;
}

static void expect_name(struct simulation *simulation, const char *name)
{
    assert_int_equal(simulation_run(simulation), RECIPE_FINISHED);
    struct v8_snapshot snapshot = {0};
    struct recipe_output output = recipe_output_open(&simulation->plan, &simulation->sample);
    v8_snapshot_read(&snapshot, &output);
    assert_false(output.reader.failed);
    assert_int_equal(snapshot.frames.count, name != NULL);
    if (name) {
        assert_int_equal(snapshot.frames.items->name.size, strlen(name));
        assert_memory_equal(snapshot.frames.items->name.data, name, strlen(name));
    }
    recipe_output_close(&output, NULL, false);
    v8_snapshot_free(&snapshot);
}

static void a_function_in_the_very_place_of_another_has_its_own_name(UNUSED void **state)
{
    put_frame(16, new_function("old", "", 7).function);
    struct simulation *simulation = simulate(address_of(16));
    expect_name(simulation, "old");
    expect_name(simulation, "old");
    used = STACK_WORDS;
    assert_int_equal(new_function("new", "", 8).function, memory[14]);
    expect_name(simulation, "new");
    simulation_free(simulation);
}

static void a_later_isolate_may_repeat_all_but_the_source(UNUSED void **state)
{
    put_frame(16, new_function("old", "old()", 7).function);
    struct simulation *simulation = simulate(address_of(16));
    expect_name(simulation, "old");
    used = STACK_WORDS;
    new_function("new", "new();", 7);
    expect_name(simulation, "new");
    used = STACK_WORDS;
    uint64_t script = new_function("odd", "odd();", 7).script;
    *field(*field(script, V8_SCRIPT_SOURCE), V8_STRING_HASH) += 4;
    expect_name(simulation, "odd");
    simulation_free(simulation);
}

static void a_function_is_named_once_it_has_been_compiled(UNUSED void **state)
{
    struct function made = new_function("late", "", 7);
    put_frame(16, made.function);
    struct simulation *simulation = simulate(address_of(16));
    *field(made.shared, 16) = new_string("no scope");
    expect_name(simulation, NULL);
    *field(made.shared, 16) = made.scope;
    expect_name(simulation, "late");
    simulation_free(simulation);
}

static void the_search_for_frames_goes_on_after_a_false_lead(UNUSED void **state)
{
    memory[0] = address_of(600);
    memory[600] = address_of(610);
    memory[300] = address_of(400);
    memory[400] = address_of(500);
    put_frame(500, new_function("caller", "", 7).function);
    struct simulation *simulation = simulate(0);
    expect_name(simulation, "caller");
    simulation_free(simulation);
}

// ---- After the sample ----

static bool read_ranges(UNUSED struct target *target, struct target_range *ranges, size_t count)
{
    reads++;
    struct reader all = reader_of(memory, sizeof(memory));
    for (struct target_range *range = ranges; range < ranges + count; range++) {
        struct reader bytes = reader_at(&all, range->address - START);
        if (!reader_copy(&bytes, range->out, range->done = range->size))
            return false;
    }
    return true;
}

static struct v8_functions new_functions(void)
{
    return (struct v8_functions){
        .heap = {.layout = &layout, .read = read_ranges, .allowance = 64 * MIB},
        .time = UINT64_MAX};
}

static void free_functions(struct v8_functions *functions)
{
    v8_heap_leave(&functions->heap);
    v8_wasm_free_all(functions);
    v8_functions_empty(functions);
}

static void nothing_is_kept_of_an_object_that_is_being_moved(UNUSED void **state)
{
    struct function made = new_function("moved", "", 7);
    uint64_t *map = field(*field(made.scope, 32), 0), former = *map;
    struct v8_functions functions = new_functions();
    *map = address_of(used);
    assert_null(v8_function_read(&functions, 0, made.shared));
    *map = former;
    assert_string_equal(v8_function_read(&functions, 0, made.shared)->shown.name, "moved");
    free_functions(&functions);
}

static void a_full_cache_reads_no_more(UNUSED void **state)
{
    struct function made = new_function("f", "\n", 7);
    struct v8_functions functions = new_functions();
    struct v8_function *function = v8_function_read(&functions, 0, made.shared);
    v8_heap_leave(&functions.heap);
    functions.memory = V8_MAX_MEMORY + 1;
    reads = 0;
    v8_function_points(&functions, function, made.shared);
    v8_code_read(&functions, function, &(struct v8_seen_frame){.shared = made.shared},
                 &(struct v8_witness){.pc = address_of(used)});
    v8_wasm_find(&functions, &function->script->id, address_of(used));
    assert_int_equal(v8_function_frame(&functions, function, 1).line, 0);
    assert_int_equal(reads, 0);
    functions.memory = 0;
    assert_int_equal(v8_function_frame(&functions, function, 1).line, 2);
    free_functions(&functions);
}

static uint64_t cost_of_source(char character)
{
    char source[8 * KIB] = "";
    memset(source, character, sizeof(source) - 1);
    start_afresh(NULL);
    struct v8_functions functions = new_functions();
    uint64_t before = functions.heap.allowance, shared = new_function("f", source, 7).shared;
    assert_true(v8_function_frame(&functions, v8_function_read(&functions, 0, shared), 0).line);
    free_functions(&functions);
    return before - functions.heap.allowance;
}

static void counting_lines_uses_up_the_allowance(UNUSED void **state)
{
    assert_true(cost_of_source('\n') > cost_of_source(' ') + 64 * KIB);
}

static void so_does_what_is_already_at_hand(UNUSED void **state)
{
    struct v8_functions functions = new_functions();
    functions.heap.allowance = 64 * KIB;
    size_t copies = 0;
    while (copies < 64 * KIB && v8_heap_copy(&functions.heap, START, &(uint64_t){0}, V8_WORD))
        copies++;
    assert_in_range(copies, 1, 64 * KIB / V8_WORD);
    assert_int_equal(reads, 1);
    free_functions(&functions);
}

// ---- Interrupted code ----

static struct reader code_at(void *code, uint64_t address)
{
    return reader_at(code, address - START);
}

static void loops_do_not_hide_the_way_out_of_a_builtin(UNUSED void **state)
{
    const uint8_t code[] = {0x74, 2,    0xeb, 0xfe, // je +2; jmp to itself
                            0x74, 2,    0xeb, 0xfe, 0x74, 2,    0xeb,
                            0xfe, 0x74, 2,    0xeb, 0xfe, 0x58, 0xc3}; // pop rax; ret
    struct reader reader = reader_of(code, sizeof(code));
    struct leaf leaf = leaf_examine(&arch_x86_64, START, code_at, &reader);
    assert_int_equal(leaf.kind, LEAF_FRAMELESS);
    assert_int_equal(leaf.offset, V8_WORD);
}

static void a_jump_away_on_arm64_does_not_settle_the_frame(UNUSED void **state)
{
    const uint32_t code[] = {0xd503201f, 0xd61f0220}; // nop; br x17
    struct reader reader = reader_of(code, sizeof(code));
    assert_int_equal(leaf_examine(&arch_arm64, START, code_at, &reader).kind, LEAF_JUMPS);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup(name, start_afresh)
    const struct CMUnitTest tests[] = {
        TEST(a_function_in_the_very_place_of_another_has_its_own_name),
        TEST(a_later_isolate_may_repeat_all_but_the_source),
        TEST(a_function_is_named_once_it_has_been_compiled),
        TEST(the_search_for_frames_goes_on_after_a_false_lead),
        TEST(nothing_is_kept_of_an_object_that_is_being_moved),
        TEST(a_full_cache_reads_no_more),
        TEST(counting_lines_uses_up_the_allowance),
        TEST(so_does_what_is_already_at_hand),
        TEST(loops_do_not_hide_the_way_out_of_a_builtin),
        TEST(a_jump_away_on_arm64_does_not_settle_the_frame),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
