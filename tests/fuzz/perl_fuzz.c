// Any bytes as Perl's file, as its memory, and as what a sample carries.
#include "../unit/runtime/simulation.h"
#include "fuzz.h"
#include "runtime/perl/loops.h"

#define START 0x10000
#define NATIVE_FRAMES 16
#define FRAME_SIZE 16

extern const struct runtime perl_runtime;

// Each byte of `shape` says which of Perl's functions a native frame is in, if any.
static void read_frames(struct simulation *simulation, const uint8_t *shape)
{
    static struct user_stack stack = {.depth = NATIVE_FRAMES};
    static struct perl_frames frames;
    struct object object = {0};
    struct mapping mappings[] = {{.object = &object}, {0}};
    struct perl_code code;
    for (size_t i = 0; i < PERL_FUNCTION_COUNT; i++) {
        code.functions[i].start = i;
        code.functions[i].size = 1;
    }
    for (size_t i = 0; i < NATIVE_FRAMES; i++)
        stack.frames[i] = (struct unwind_frame){.address = shape[i] & 7,
                                                .sp = START + FRAME_SIZE * i,
                                                .mapping = &mappings[shape[i] >> 3 & 1]};
    stack.ending = *shape & 0x80 ? STACK_NO_RULE : STACK_WHOLE;
    struct frame_table table;
    frame_table_init(&table, 1);
    struct stack_edits edits = {.table = &table};
    struct recipe_output output = recipe_output_open(&simulation->plan, &simulation->sample);
    perl_read_frames(&output, &table, &frames);
    recipe_output_close(&output, &edits, !perl_place_frames(&code, &stack, &frames, &edits));
    VEC_FOREACH (edit, &edits.list)
        REQUIRE(edit->position + edit->replaces <= stack.depth);
    vec_free(&edits.list);
    frame_table_free(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < NATIVE_FRAMES)
        return 0;
    fuzz_examine(data, size, perl_runtime.examine);
    struct perl_layout layout;
    perl_layout_find(*data & 0x40 ? OLDEST_PERL : NEWEST_PERL, false, &layout);
    struct recipe *recipe = recipe_new();
    struct perl_state state;
    state.saves = recipe_number(START);
    state.save_count = recipe_load(recipe, 1, START, 1);
    state.statement = recipe_load_word(recipe, START, NATIVE_FRAMES);
    state.stack = recipe_load_word(recipe, START, NATIVE_FRAMES + 8);
    state.trap = recipe_load_word(recipe, START, NATIVE_FRAMES + 16);
    perl_copy_frames(recipe, &layout, !(*data & 0x20), &state);
    struct simulation *simulation = simulation_new(recipe, 0);
    simulation->memory = reader_of(data, size);
    simulation->address = START;
    simulation_run(simulation);
    REQUIRE(simulation->record.heap_size <= MAX_HEAP_BYTES);
    read_frames(simulation, data);

    size = MIN(size, MAX_HEAP_BYTES - sizeof(struct recipe_head));
    memcpy(simulation->output + sizeof(struct recipe_head), data, size);
    simulation->record.heap_size = sizeof(struct recipe_head) + size;
    read_frames(simulation, data);
    simulation_free(simulation);
    return 0;
}
