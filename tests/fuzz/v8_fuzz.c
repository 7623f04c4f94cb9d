// Any bytes as the memory of Node.js, as what a sample carries, and as V8's tables.
#include "../unit/runtime/simulation.h"
#include "../unit/runtime/v8_constants.h"
#include "fuzz.h"
#include "runtime/v8/code.h"
#include "runtime/v8/maglev.h"
#include "runtime/v8/safepoints.h"
#include "runtime/v8/wasm.h"

#define START 0x10000
#define ROOM 8

static struct reader memory;

// The input stands in for the other process. It repeats, so that most pointers lead somewhere.
static bool read_memory(void *out, size_t size, uint64_t address)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        size_t at = (address + done - START) % memory.size;
        piece = MIN(size - done, memory.size - at);
        memcpy((char *)out + done, memory.data + at, piece);
    }
    return true;
}

static bool read_ranges(UNUSED struct target *target, struct target_range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++)
        read_memory(ranges[i].out, ranges[i].done = ranges[i].size, ranges[i].address);
    return true;
}

static struct v8_layout layout_of(uint8_t choice)
{
    static const uint16_t versions[][2] = {{10, 2}, {11, 3}, {12, 4}, {13, 6}, {14, 6}};
    const uint16_t *version = versions[choice % ARRAY_SIZE(versions)];
    struct v8_layout layout = {.is = {MADE_UP_V8_CONSTANTS, .stream_type = 137, .wrapper_type = 138,
                                      .code_flags = 52, .major = version[0], .minor = version[1]},
                               .bytecode_sizes = memory};
    layout.version = v8_version_of(&layout.is);
    return layout;
}

static void name_frame(struct v8_functions *functions, const struct v8_snapshot *snapshot,
                       const struct v8_seen_frame *seen)
{
    struct v8_function *function = seen->shared ? v8_function_of_frame(functions, seen)
                                                : v8_wasm_find(functions, &seen->id.script, START);
    if (!function)
        return;
    const v8_points *points = v8_function_points(functions, function, seen->shared);
    REQUIRE(v8_function_frame(functions, function, v8_position_at(points, 0).character).line <=
            INT32_MAX);
    for (size_t i = 0; i < MIN(snapshot->witnesses.count, ROOM); i++) {
        const struct v8_witness *witness = &snapshot->witnesses.items[i];
        const struct v8_code *code = v8_code_find(functions, function, witness)
                                         ?: v8_code_read(functions, function, seen, witness);
        struct runtime_frame frames[MAX_INLINE_DEPTH];
        size_t count = code ? v8_code_frames(functions, code, witness->pc - 1, frames) : 0;
        REQUIRE(!count || frames[count - 1].function == &function->shown);
    }
}

static void name_frames(struct simulation *simulation, const struct v8_layout *layout)
{
    struct v8_functions functions = {
        .heap = {.layout = layout, .read = read_ranges, .allowance = 8 * MIB}};
    struct v8_snapshot snapshot = {0};
    struct recipe_output output = recipe_output_open(&simulation->plan, &simulation->sample);
    v8_snapshot_read(&snapshot, &output);
    for (size_t i = 0; i < MIN(snapshot.frames.count, ROOM); i++)
        name_frame(&functions, &snapshot, &snapshot.frames.items[i]);
    recipe_output_close(&output, NULL, false);
    v8_heap_leave(&functions.heap);
    v8_snapshot_free(&snapshot);
    v8_code_free_all(&functions);
    v8_wasm_free_all(&functions);
    v8_functions_empty(&functions);
}

static void decode_tables(void)
{
    v8_points points = {0}, baseline = {0};
    v8_points_decode(&points, memory, memory.size % 2);
    for (size_t i = 1; i < points.count; i++)
        REQUIRE(points.items[i - 1].offset <= points.items[i].offset);
    v8_points_of_baseline(&baseline, memory, memory, memory, &points);
    vec_free(&points);
    vec_free(&baseline);
    v8_calls calls = {0};
    v8_calls_decode(&calls, memory, (struct v8_safepoint_format){memory.size & 1, memory.size & 2});
    vec_free(&calls);
    struct maglev_frame frames[ROOM];
    struct reader half = reader_at(&memory, memory.size / 2);
    REQUIRE(maglev_frames_decode(half, frames, ROOM, &(size_t){0}) <= ROOM);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    memory = reader_of(data, size);
    fuzz_examine(data, size, v8_examine);
    decode_tables();
    struct v8_layout layout = layout_of(data[0]);
    struct recipe *recipe = recipe_new();
    v8_snapshot_recipe(
        recipe, &layout,
        &(struct v8_snapshot_options){.code_size = START, .nests_isolates = size % 2});
    struct simulation *simulation = simulation_new(recipe, 0);
    simulation->read = read_memory;
    simulation->machine.values[recipe_sp().index] = START;
    simulation->machine.values[recipe_fp().index] = START + 64;
    simulation->machine.values[recipe_pc().index] = START + 1032;
    simulation_run(simulation);
    name_frames(simulation, &layout);

    size = MIN(size, MAX_HEAP_BYTES - sizeof(struct recipe_head));
    memcpy(simulation->output + sizeof(struct recipe_head), data, size);
    simulation->record.heap_size = sizeof(struct recipe_head) + size;
    name_frames(simulation, &layout);
    simulation_free(simulation);
    return 0;
}
