// Any bytes as the file of Lua or LuaJIT, as its memory, and as what a sample carries.
#include "../unit/runtime/simulation.h"
#include "fuzz.h"
#include "runtime/lua/layout.h"
#include "runtime/lua/loops.h"
#include "runtime/lua/walk.h"
#include "runtime/luajit/frames.h"
#include "runtime/luajit/layout.h"

#define START 0x400000
#define LOOP 0x1000
#define LOOP_SIZE 0x100
#define NATIVE_FRAMES 8
#define FRAME_SIZE 80
#define TRACES 64

// The input begins with these, and the C stack follows.
struct head {
    uint8_t is_jit, loops, is_cut, unused[5];
    uint64_t pc, registers[6];
};

static void rewrite(struct simulation *simulation, const struct head *head)
{
    static struct user_stack stack = {.depth = NATIVE_FRAMES};
    static struct backing backing = {.kind = BACKING_FILE};
    static struct mapping mapping = {.backing = &backing};
    static const struct unwind_input input = {.arch = &arch_x86_64};
    static bool said_notice = true;
    struct puc_loops lua = {.start = LOOP, .size = LOOP_SIZE};
    static struct luajit_frames luajit; // the simulation goes on pointing at its plan
    luajit = (struct luajit_frames){.plan = simulation->plan,
                                    .code_end = START,
                                    .vm_start = LOOP,
                                    .vm_end = LOOP + LOOP_SIZE,
                                    .said_notice = &said_notice};
    struct frame_state state = {.registers.known = 0x7e};
    memcpy(&state.registers.values[1], head->registers, sizeof(head->registers));
    stack.ending = head->is_cut & 1 ? STACK_NO_RULE : STACK_WHOLE;
    for (size_t i = 0; i < NATIVE_FRAMES; i++) {
        stack.frames[i] = (struct unwind_frame){.address = head->loops >> i & 1 ? LOOP : 1,
                                                .sp = START + 64 + i * FRAME_SIZE,
                                                .mapping = &mapping};
        struct unwind_step step = {.frame = &stack.frames[i], .state = &state};
        puc_note_frame(&lua, &step, i);
        luajit_note_registers(&luajit, &step);
    }
    simulation->sample.stack = &stack;
    simulation->sample.input = &input;
    struct frame_table table;
    frame_table_init(&table, 1);
    struct stack_edits edits = {.table = &table};
    if (head->is_jit & 1) {
        luajit_rewrite(&luajit, &simulation->sample, &edits);
    } else {
        struct recipe_output output = recipe_output_open(&simulation->plan, &simulation->sample);
        puc_rewrite(&lua, &output, &edits);
    }
    VEC_FOREACH (edit, &edits.list)
        REQUIRE(edit->position + edit->replaces <= stack.depth);
    vec_free(&edits.list);
    frame_table_free(&table);
    puc_loops_free(&lua);
    vec_free(&luajit.frames);
}

static void examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    puc_recognize(file);
    puc_examine(file, lookup);
    luajit_recognize(file);
    luajit_examine(file, lookup);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct head head;
    struct reader memory = reader_of(data, size);
    if (!reader_copy(&memory, &head, sizeof(head)))
        return 0;
    fuzz_examine(data, size, examine);
    struct recipe *recipe = recipe_new();
    if (head.is_jit & 1)
        luajit_copy_frames(recipe, recipe_number(TRACES));
    else
        puc_copy_frames(recipe, recipe_number(LOOP), recipe_number(LOOP_SIZE),
                        recipe_number(head.is_cut & 2 ? 2 * START : LUA_LOWEST_POINTER));
    struct simulation *simulation = simulation_new(recipe, 0);
    simulation->memory = memory;
    simulation->address = START;
    __u64 *values = simulation->machine.values;
    for (size_t i = 0; i < ARRAY_SIZE(head.registers); i++)
        values[recipe_register(i + 1).index] = head.registers[i];
    values[recipe_sp().index] = START + 64;
    values[recipe_pc().index] = head.pc;
    simulation_run(simulation);
    REQUIRE(simulation->record.heap_size <= MAX_HEAP_BYTES);
    rewrite(simulation, &head);

    size = MIN(reader_left(&memory), MAX_HEAP_BYTES - sizeof(struct recipe_head));
    reader_copy(&memory, simulation->output + sizeof(struct recipe_head), size);
    simulation->record.heap_size = sizeof(struct recipe_head) + size;
    rewrite(simulation, &head);
    simulation_free(simulation);
    return 0;
}
