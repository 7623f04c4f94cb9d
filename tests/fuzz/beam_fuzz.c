// Any bytes as the file of Erlang's VM, as its memory, and as what a sample carries.
#include "../unit/runtime/simulation.h"
#include "fuzz.h"
#include "runtime/beam/frames.h"

#define START 0x10000
// The input begins with the registers, and these follow.
#define GLOBALS (START + 0x100)
#define SCHEDULER (START + 0x200)

static void read_frames(struct simulation *simulation, enum beam_convention convention)
{
    struct frame_table table;
    frame_table_init(&table, 1);
    struct stack_edits edits = {.table = &table};
    struct recipe_output output = recipe_output_open(&simulation->plan, &simulation->sample);
    struct beam_head head;
    if (beam_read_head(&output, convention, &head)) {
        head.fp = head.top;
        REQUIRE(beam_read_frames(&output, &head, &edits, 0) || !edits.list.count);
    }
    recipe_output_close(&output, &edits, false);
    VEC_FOREACH (edit, &edits.list)
        REQUIRE(edit->location != INTERN_NONE);
    vec_free(&edits.list);
    frame_table_free(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    fuzz_examine(data, size, beam_examine);
    struct recipe *recipe = recipe_new();
    struct beam_globals globals = {.ranges = recipe_number(GLOBALS),
                                   .code_index = recipe_number(GLOBALS + 0x10),
                                   .normal_exit = recipe_number(GLOBALS + 0x18),
                                   .purger = recipe_number(GLOBALS + 0x40),
                                   .atoms = recipe_number(GLOBALS + 0x20 - BEAM_ATOM_PAGES)};
#if defined(__aarch64__)
    enum beam_convention convention = BEAM_IN_X20;
#else
    enum beam_convention convention = data[0] & 2 ? BEAM_IN_RBP : BEAM_IN_RSP;
#endif
    struct beam_layout layout;
    REQUIRE(beam_find_layout(data[0] & 1 ? 28 : 25, convention, &layout));
    beam_copy_frames(recipe, &layout, &globals, recipe_number(SCHEDULER));
    struct simulation *simulation = simulation_new(recipe, 0);
    simulation->memory = reader_of(data, size);
    simulation->address = START;
    memcpy(&simulation->machine.values[INPUT_REGISTERS], data,
           MIN(size, SAVED_REGISTER_COUNT * sizeof(uint64_t)));
    simulation_run(simulation);
    REQUIRE(simulation->record.heap_size <= MAX_HEAP_BYTES);
    read_frames(simulation, convention);
    // Now some of its addresses are known.
    simulation_run(simulation);
    read_frames(simulation, convention);

    size = MIN(size, MAX_HEAP_BYTES - sizeof(struct recipe_head));
    memcpy(simulation->output + sizeof(struct recipe_head), data, size);
    simulation->record.heap_size = sizeof(struct recipe_head) + size;
    read_frames(simulation, data[0] % (BEAM_IN_X20 + 1));
    simulation_free(simulation);
    return 0;
}
