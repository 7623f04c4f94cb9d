// Any bytes as Ruby's file, as its memory, and as what a sample carries.
#include "../unit/runtime/simulation.h"
#include "fuzz.h"
#include "runtime/ruby/frames.h"
#include "runtime/ruby/thread.h"

#define START 0x10000
#define ROOM 64

static void read_frames(struct simulation *simulation)
{
    struct frame_table table;
    frame_table_init(&table, 1);
    struct interpreted_frame frames[ROOM];
    struct recipe_output output = recipe_output_open(&simulation->plan, &simulation->sample);
    struct ruby_thread thread = ruby_read_thread(&output);
    REQUIRE(ruby_read_frames(&output, thread.is_collecting, &table, frames, ROOM) <= ROOM);
    recipe_output_close(&output, NULL, false);
    frame_table_free(&table);
}

static void run_recipe(const uint8_t *data, size_t size)
{
    static const uint16_t versions[] = {301, 302, 303, 304, 400};
    struct ruby_build build = {.context = {.model = TLS_STATIC},
                               .context_words = 4,
                               .symbols = START + 32,
                               .vm_heap = 8,
                               .zjit = START + 56};
    const struct ruby_layout *layout = ruby_layout_of(versions[data[0] % ARRAY_SIZE(versions)]);
    struct simulation *simulation = simulation_new(ruby_make_recipe(&build, layout, false), 0);
    simulation->machine.values[INPUT_THREAD_POINTER] = START;
    simulation->memory = reader_of(data, size);
    simulation->address = START;
    // The second sample finds the sections that the first has left.
    for (int i = 0; i < 2; i++) {
        simulation_run(simulation);
        REQUIRE(simulation->record.heap_size <= MAX_HEAP_BYTES);
        read_frames(simulation);
    }
    size = MIN(size, MAX_HEAP_BYTES - sizeof(struct recipe_head));
    memcpy(simulation->output + sizeof(struct recipe_head), data, size);
    simulation->record.heap_size = sizeof(struct recipe_head) + size;
    read_frames(simulation);
    simulation_free(simulation);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size) {
        fuzz_examine(data, size, ruby_examine);
        run_recipe(data, size);
    }
    return 0;
}
