// Any bytes as PHP's file, as its memory, and as what a sample carries.
#include "../unit/runtime/simulation.h"
#include "fuzz.h"
#include "runtime/php/frames.h"

#define START 0x10000
#define NATIVE_FRAMES 8
#define ROOM 64

static bool is_loop(const void *bits, UNUSED const struct user_stack *stack, size_t position)
{
    return *(const uint8_t *)bits >> position & 1;
}

static void read_frames(struct simulation *simulation, uint8_t loops)
{
    static struct user_stack stack = {.depth = NATIVE_FRAMES};
    stack.ending = loops & 1 ? STACK_NO_RULE : STACK_WHOLE;
    struct frame_table table;
    frame_table_init(&table, 1);
    struct stack_edits edits = {.table = &table};
    struct interpreted_frame frames[ROOM];
    struct recipe_output output = recipe_output_open(&simulation->plan, &simulation->sample);
    struct splice splice = {.stack = &stack,
                            .frames = frames,
                            .count = php_read_frames(&output, &table, frames, ROOM),
                            .is_whole = output.is_whole,
                            .is_loop = is_loop,
                            .context = &loops};
    recipe_output_close(&output, &edits, !splice_by_counting(&splice, &edits));
    VEC_FOREACH (edit, &edits.list)
        REQUIRE(edit->position + edit->replaces <= stack.depth);
    vec_free(&edits.list);
    frame_table_free(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    fuzz_examine(data, size, php_examine);
    const struct php_layout *layout = php_layout_of(802);
    struct recipe *recipe = recipe_new();
    php_copy_frames(recipe, layout, recipe_number(START + 8 - layout->current_frame));
    struct simulation *simulation = simulation_new(recipe, 0);
    simulation->memory = reader_of(data, size);
    simulation->address = START;
    simulation_run(simulation);
    REQUIRE(simulation->record.heap_size <= MAX_HEAP_BYTES);
    read_frames(simulation, data[0]);

    size = MIN(size, MAX_HEAP_BYTES - sizeof(struct recipe_head));
    memcpy(simulation->output + sizeof(struct recipe_head), data, size);
    simulation->record.heap_size = sizeof(struct recipe_head) + size;
    read_frames(simulation, data[0]);
    simulation_free(simulation);
    return 0;
}
