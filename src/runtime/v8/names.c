#include "runtime/v8/names.h"

#include <elf.h>
#include <xxhash.h>

#include "runtime/v8/code.h"
#include "runtime/v8/wasm.h"

// A frame pointer and a return address.
#define LINKAGE (2 * V8_WORD)
// A builtin that makes a frame for baseline code is called before there is one.
#define MAX_FRAMELESS 2
// What a function may have pushed without having a frame.
#define MAX_PARTIAL_FRAME (4 * V8_WORD)

// The interpreter's own registers, by their DWARF numbers.
struct interpreter_registers {
    unsigned bytecode, offset;
};
static const struct interpreter_registers on_x86 = {12, 9}, on_arm64 = {20, 19};

struct rewriting {
    struct v8_functions *functions;
    const struct v8_snapshot *snapshot;
    const struct runtime_sample *sample;
    struct stack_edits *edits;
    bool lacks_frames;
};

static void forget(struct v8_functions *functions)
{
    v8_code_free_all(functions);
    v8_wasm_free_all(functions);
    v8_functions_empty(functions);
}

void v8_names_free(struct v8_names *names)
{
    forget(&names->functions);
    v8_snapshot_free(&names->snapshot);
}

static uint64_t stack_word(const struct rewriting *rewriting, uint64_t address)
{
    uint64_t word;
    const struct stack_memory *memory = &rewriting->sample->input->memory;
    return stack_memory_read(memory, address, V8_WORD, &word) == STACK_WHOLE ? word : 0;
}

static bool looks_interpreted(const struct rewriting *rewriting, uint64_t fp)
{
    uint64_t offset = stack_word(rewriting, fp - V8_FRAME_BYTECODE_OFFSET);
    return stack_word(rewriting, fp - V8_FRAME_CONTEXT) &
               stack_word(rewriting, fp - V8_FRAME_BYTECODE) & V8_TAG &&
           offset && !(uint32_t)offset;
}

// Returns the location.
static uint32_t show(const struct rewriting *rewriting, size_t position,
                     const struct runtime_frame *frames, size_t count)
{
    uint32_t location = frame_table_add(rewriting->edits->table, frames, count);
    stack_edits_replace(rewriting->edits, position, location);
    return location;
}

static bool show_wasm(const struct rewriting *rewriting, size_t position,
                      const struct v8_seen_frame *seen)
{
    struct v8_function *function = v8_wasm_find(rewriting->functions, &seen->id.script,
                                                rewriting->sample->stack->frames[position].address);
    if (function) {
        struct runtime_frame frame =
            v8_function_frame(rewriting->functions, function, V8_NO_CHARACTER);
        show(rewriting, position, &frame, 1);
    }
    return function;
}

// So that a function is not given time that may be that of one inlined into it.
static void show_unsure(struct rewriting *rewriting, size_t position, struct v8_function *function)
{
    AUTO_FREE char *name = xasprintf("[%s or inlined code]", function->shown.name);
    struct runtime_frame frames[] = {
        {&(struct runtime_function){.name = name}, 0},
        v8_function_frame(rewriting->functions, function, V8_NO_CHARACTER)};
    show(rewriting, position, frames, ARRAY_SIZE(frames));
    rewriting->lacks_frames = true;
}

// Of all that the frames at a place in compiled code are made from.
static uint64_t shortcut_key(const struct rewriting *rewriting, const struct v8_seen_frame *seen,
                             const struct v8_witness *witness, uint64_t address)
{
    struct {
        struct v8_function_id id;
        struct v8_witness witness;
        uint64_t address, epoch;
    } place = {seen->id, *witness, address, rewriting->functions->code_epoch};
    return XXH3_64bits_withSeed(&place, sizeof(place), rewriting->edits->table->salt);
}

static bool have_files(const struct runtime_frame *frames, size_t count)
{
    while (count && frames[count - 1].function->file)
        count--;
    return !count;
}

static bool show_compiled(struct rewriting *rewriting, size_t position,
                          const struct v8_seen_frame *seen, bool may_read)
{
    if (!seen->shared)
        return show_wasm(rewriting, position, seen);
    uint64_t address = rewriting->sample->stack->frames[position].address;
    const struct v8_witness *witness =
        v8_snapshot_witness(rewriting->snapshot, address + (position > 0));
    if (!witness)
        return false;
    struct frame_table *table = rewriting->edits->table;
    uint64_t key = shortcut_key(rewriting, seen, witness, address);
    uint32_t location;
    if (frame_table_recall(table, key, &location)) {
        stack_edits_replace(rewriting->edits, position, location);
        return true;
    }
    struct v8_functions *functions = rewriting->functions;
    struct v8_function *function = v8_function_of_frame(functions, seen);
    const struct v8_code *code = v8_code_find(functions, function, witness);
    if (!code && may_read)
        code = v8_code_read(functions, function, seen, witness);
    if (!code)
        return false;
    struct runtime_frame frames[MAX_INLINE_DEPTH];
    size_t count = v8_code_frames(functions, code, address, frames);
    if (!count) {
        show_unsure(rewriting, position, function);
        return true;
    }
    location = show(rewriting, position, frames, count);
    // Samples in the innermost frame seldom have the same place.
    if (position && have_files(frames, count) && !v8_code_has_exit_at(code, witness->pc))
        frame_table_remember(table, key, location);
    return true;
}

// The interpreter stores its offset in the frame only before it calls out.
static int32_t interpreted_character(const struct rewriting *rewriting, size_t position,
                                     struct v8_function *function, const struct v8_seen_frame *seen)
{
    const struct unwind_input *input = rewriting->sample->input;
    const struct interpreter_registers *own =
        input->arch->machine == EM_X86_64 ? &on_x86 : &on_arm64;
    if (rewriting->sample->stack->frames[position].sp > seen->fp - V8_FRAME_BYTECODE_OFFSET)
        return function->start;
    uint64_t stored = stack_word(rewriting, seen->fp - V8_FRAME_BYTECODE_OFFSET);
    if (!stored || (uint32_t)stored)
        return V8_NO_CHARACTER;
    const v8_points *points = v8_function_points(rewriting->functions, function, seen->shared);
    int64_t base = rewriting->functions->heap.layout->is.bytecode_data - V8_TAG;
    uint64_t offset = stored >> V8_SMI_SHIFT, bytecode;
    // The code of a bytecode stands right on the frame. It may have put the registers to other use.
    if (position <= 1 && (!registers_get(&input->registers, own->bytecode, &bytecode) ||
                          bytecode != stack_word(rewriting, seen->fp - V8_FRAME_BYTECODE) ||
                          !registers_get(&input->registers, own->offset, &offset) ||
                          offset - base >= function->bytecode_size))
        return V8_NO_CHARACTER;
    return v8_position_at(points, (int64_t)offset - base).character;
}

static void show_framed(struct rewriting *rewriting, size_t position,
                        const struct v8_seen_frame *seen)
{
    bool is_compiled = mapping_is_generated(rewriting->sample->stack->frames[position].mapping);
    if ((is_compiled && show_compiled(rewriting, position, seen, true)) || !seen->shared)
        return;
    rewriting->lacks_frames |= is_compiled;
    struct v8_function *function = v8_function_of_frame(rewriting->functions, seen);
    int32_t character =
        is_compiled ? V8_NO_CHARACTER : interpreted_character(rewriting, position, function, seen);
    struct runtime_frame frame = v8_function_frame(rewriting->functions, function, character);
    show(rewriting, position, &frame, 1);
}

// A guess stands if the code turns out to be that function's.
static bool show_guess(struct rewriting *rewriting, size_t position, bool may_read)
{
    VEC_FOREACH (seen, &rewriting->snapshot->frames) {
        if ((!seen->fp || seen == rewriting->snapshot->frames.items) &&
            show_compiled(rewriting, position, seen, may_read))
            return true;
    }
    return false;
}

// Wrong guesses are dear to refute, so none is read for code that is known, or that has a frame of
// another kind, as a regular expression does.
static void show_frameless(struct rewriting *rewriting, size_t position, uint64_t fp)
{
    if (!show_guess(rewriting, position, false) &&
        rewriting->sample->stack->frames[position].sp >= fp - MAX_PARTIAL_FRAME)
        show_guess(rewriting, position, true);
}

bool v8_names_rewrite(struct v8_names *names, const struct runtime_sample *sample,
                      struct recipe_output *output, struct stack_edits *edits)
{
    struct v8_functions *functions = &names->functions;
    functions->time = sample->sample->record->time;
    v8_heap_enter(&functions->heap, sample->target, functions->time);
    v8_snapshot_read(&names->snapshot, output);
    struct rewriting rewriting = {functions, &names->snapshot, sample, edits, false};
    const struct user_stack *stack = sample->stack;
    const struct v8_seen_frame *seen = names->snapshot.frames.items;
    size_t next = 0, count = names->snapshot.frames.count;
    for (size_t i = 0; i + 1 < stack->depth; i++) {
        const struct unwind_frame *frame = &stack->frames[i];
        bool is_generated = mapping_is_generated(frame->mapping);
        if (!frame->stepper && !is_generated)
            continue;
        uint64_t fp = frame[1].sp - LINKAGE;
        rewriting.lacks_frames |= !count && (!output->is_own || looks_interpreted(&rewriting, fp));
        if (frame->sp > names->snapshot.last_fp) {
            names->has_met_outer_isolate = rewriting.lacks_frames = true;
            break;
        }
        while (next < count && seen[next].fp && seen[next].fp < fp)
            next++;
        if (next < count && seen[next].fp == fp && frame->sp <= fp - V8_FRAME_FUNCTION)
            show_framed(&rewriting, i, &seen[next]);
        else if (is_generated && i < MAX_FRAMELESS)
            show_frameless(&rewriting, i, fp);
    }
    v8_heap_leave(&functions->heap);
    if (v8_functions_are_full(functions)) {
        forget(functions);
        return true;
    }
    return rewriting.lacks_frames;
}
