// Any bytes as the file of Erlang's VM, as its memory, and as what a sample carries.
#include "../unit/runtime/simulation.h"
#include "fuzz.h"
#include "runtime/beam/frames.h"

#define START 0x10000
// The input begins with the registers, and these follow.
#define GLOBALS (START + 0x100)
#define SCHEDULER (START + 0x200)

static void read_frames(struct simulation *simulation)
{
    struct frame_table table;
    frame_table_init(&table, 1);
    struct stack_edits edits = {.table = &table};
    struct recipe_output output = recipe_output_open(&simulation->plan, &simulation->sample);
    struct beam_head head;
    if (beam_read_head(&output, &head))
        REQUIRE(beam_read_frames(&output, &head, head.top, &edits, 0) == edits.list.count);
    recipe_output_close(&output, &edits, false);
    VEC_FOREACH (edit, &edits.list)
        REQUIRE(edit->location != INTERN_NONE);
    vec_free(&edits.list);
    frame_table_free(&table);
}

static void examine(const uint8_t *data, size_t size)
{
    AUTO_FREE void *copy = NULL;
    CLEANUP(elf_file_freep) struct elf_file *file = fuzz_elf(data, size, &copy);
    struct symbol_lookup lookup;
    if (file)
        beam_examine(file, &lookup);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    examine(data, size);
    struct recipe *recipe = recipe_new();
    struct beam_globals globals = {.ranges = recipe_number(GLOBALS),
                                   .code_index = recipe_number(GLOBALS + 0x10),
                                   .normal_exit = recipe_number(GLOBALS + 0x18),
                                   .atoms = recipe_number(GLOBALS + 0x20 - BEAM_ATOM_PAGES)};
    beam_copy_frames(recipe, beam_layout_of(data[0] & 1 ? 28 : 25), &globals,
                     recipe_number(SCHEDULER));
    struct simulation *simulation = simulation_new(recipe, 0);
    simulation->memory = reader_of(data, size);
    simulation->address = START;
    memcpy(&simulation->machine.values[INPUT_REGISTERS], data,
           MIN(size, SAVED_REGISTER_COUNT * sizeof(uint64_t)));
    simulation_run(simulation);
    REQUIRE(simulation->record.heap_size <= MAX_HEAP_BYTES);
    read_frames(simulation);

    size = MIN(size, MAX_HEAP_BYTES - sizeof(struct recipe_head));
    memcpy(simulation->output + sizeof(struct recipe_head), data, size);
    simulation->record.heap_size = sizeof(struct recipe_head) + size;
    read_frames(simulation);
    simulation_free(simulation);
    return 0;
}
