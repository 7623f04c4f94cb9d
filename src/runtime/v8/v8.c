// Recognizes V8, and steps over the frames of V8's JIT code and builtins, which have no CFI.
// Whatever of it makes a call has first linked a frame through the frame pointer. names.c names
// them.
#include "base/clock.h"
#include "code/x86.h"
#include "runtime/jit/files.h"
#include "runtime/runtime.h"
#include "runtime/v8/leaf.h"
#include "runtime/v8/names.h"

#define WORD sizeof(uint64_t)
#define BLOCK_SIZE (4 * KIB)
#define BLOCK_SLOTS 64
// For one sample. Real code needs a few, but a chain of jumps could lead to hundreds.
#define MAX_BLOCK_READS 16
// Below the saved frame pointer is a tagged pointer to a context, or twice the frame's type.
#define MAX_FRAME_MARKER 128
// Code without a frame pushes at most the registers.
#define MAX_FRAMELESS_SIZE (64 * WORD)
// On arm64, code that C calls saves registers above its frame record.
#define ENTRY_SAVED_SIZE (18 * WORD)
#define REGEXP_SAVED_SIZE (10 * WORD)

// On arm64: where a frame's record is, or 0.
#define NOTE_RECORD 0

enum symbol {
    CURRENT_ISOLATE,
    NODE_START,
    BYTECODE_SIZES,
    SYMBOL_COUNT
};

static const char *const symbols[SYMBOL_COUNT + 1] = {
    [CURRENT_ISOLATE] = "_ZN2v87Isolate10GetCurrentEv",
    [NODE_START] = "_ZN4node5StartEiPPc",
    [BYTECODE_SIZES] = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
};

struct code_block {
    uint64_t address, read_at;
    size_t size;
    uint8_t bytes[BLOCK_SIZE + MAX_INSTRUCTION_SIZE];
};

struct v8 {
    uint64_t object_id, bias;
    struct code_block *blocks[BLOCK_SLOTS];
    size_t block_count;
    uint64_t block_reads, block_reads_at; // for the sample of that time
    const struct runtime_sample *sample;  // in hand
    struct v8_layout layout;
    struct v8_snapshot_options options;
    struct recipe_plan plan;
    struct v8_names names;
};

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct v8 *v8 = NEW(struct v8);
    v8->object_id = image->mapping->object->id;
    struct v8_layout *layout = &v8->layout;
    memcpy(&layout->is, image->lookup->facts, sizeof(layout->is));
    layout->version = v8_version_of(&layout->is);
    if (!layout->version) {
        AUTO_FREE char *what = layout->is.major
                                   ? xasprintf("a build of V8 %u.%u that profd does not know",
                                               layout->is.major, layout->is.minor)
                                   : xstrdup("a V8 that does not tell its version");
        runtime_say_unreadable(image, what, "run it with --perf-basic-prof");
        return v8;
    }
    const struct found_symbol *sizes = &image->symbols[BYTECODE_SIZES];
    layout->bytecode_sizes = reader_of(sizes->bytes, MIN(sizes->size, sizes->byte_count));
    v8->names.functions.heap = (struct v8_heap){.layout = layout, .read = target_read_ranges};
    struct recipe *recipe = recipe_new();
    v8->bias = image->bias;
    v8->options = (struct v8_snapshot_options){.code_start = image->code_start,
                                               .code_size = image->lookup->segments[0].size};
    v8_snapshot_recipe(recipe, layout, &v8->options);
    recipe_plan_start(&v8->plan, recipe, sample, image, image->symbols[NODE_START].address);
    return v8;
}

static size_t memory(const void *state)
{
    const struct v8 *v8 = state;
    return v8->block_count * sizeof(struct code_block) + v8->names.functions.memory;
}

static void forget(void *state)
{
    struct v8 *v8 = state;
    for (size_t i = 0; i < BLOCK_SLOTS; i++)
        free(TAKE_PTR(v8->blocks[i]));
    v8->block_count = 0;
    v8_names_free(&v8->names);
}

static void detach(void *state)
{
    struct v8 *v8 = state;
    forget(v8);
    recipe_plan_stop(&v8->plan);
    free(v8);
}

// Builtins are still in their file when the process has ended.
static void read_from_file(struct target *target, const struct mapping *mapping,
                           struct target_range *range)
{
    AUTO_BUFFER bytes = {0};
    bool is_deleted;
    if (mapping_is_generated(mapping) || !mapping->object || !mapping->object->file ||
        !jit_file_read(target, mapping->object->file, mapping_offset_of(mapping, range->address),
                       range->size, &bytes, &is_deleted) ||
        !bytes.size)
        return;
    range->done = MIN(bytes.size, range->size);
    memcpy(range->out, bytes.data, range->done);
}

static bool may_read_block(struct v8 *v8, uint64_t time)
{
    if (v8->block_reads_at != time)
        v8->block_reads = 0;
    v8->block_reads_at = time;
    return v8->block_reads++ < MAX_BLOCK_READS;
}

static size_t slot_of(uint64_t address)
{
    return address / BLOCK_SIZE % BLOCK_SLOTS;
}

// JIT code changes. A copy of it serves the samples from before it was made, and later ones if it
// is no older than a copy that has the bytes in which they were taken.
static bool serves(const struct v8 *v8, const struct code_block *block)
{
    const struct sample_record *record = v8->sample->sample->record;
    if (block->read_at >= record->time)
        return true;
    uint64_t pc = v8->sample->input->registers.pc, line = pc - pc % LEAF_CODE_SIZE;
    const struct code_block *leaf = v8->blocks[slot_of(pc)];
    return leaf && leaf->read_at <= block->read_at && line - leaf->address < BLOCK_SIZE &&
           line - leaf->address + LEAF_CODE_SIZE <= leaf->size &&
           !memcmp(leaf->bytes + (line - leaf->address), record->leaf_code, LEAF_CODE_SIZE);
}

static struct reader code_at(void *context, uint64_t address)
{
    struct v8 *v8 = context;
    const struct runtime_sample *sample = v8->sample;
    struct code_block **slot = &v8->blocks[slot_of(address)];
    v8->block_count += !*slot;
    struct code_block *block = *slot = *slot ? *slot : NEW(struct code_block);
    uint64_t start = address - address % BLOCK_SIZE;
    if (block->address != start || !serves(v8, block)) {
        if (!may_read_block(v8, sample->sample->record->time))
            return reader_of(NULL, 0);
        const struct mapping *mapping = address_space_find(sample->input->space, address);
        struct target_range range = {start, sizeof(block->bytes), block->bytes, 0};
        if (mapping)
            target_read_ranges(sample->target, &range, 1);
        if (mapping && !range.done)
            read_from_file(sample->target, mapping, &range);
        block->address = start;
        block->size = range.done;
        block->read_at =
            range.done && !mapping_is_generated(mapping) ? UINT64_MAX : clock_monotonic();
    }
    struct reader code = reader_of(block->bytes, block->size);
    return reader_at(&code, address - start);
}

static bool is_own_code(const struct v8 *v8, const struct unwind_frame *frame)
{
    const struct unwind_input *input = v8->sample->input;
    struct mapping *mapping = frame->mapping;
    if (mapping_is_generated(mapping))
        return true;
    // V8 maps its builtins a second time, near the JIT code.
    if (mapping->object && mapping->object->id != v8->object_id)
        return false;
    const struct rule *rule =
        input->find_rule(input->context, mapping, mapping_offset_of(mapping, frame->address)).rule;
    return rule && rule->kind == RULE_NONE && mapping->object->id == v8->object_id;
}

static bool read_code_address(const struct v8 *v8, uint64_t slot, uint64_t *address)
{
    const struct unwind_input *input = v8->sample->input;
    if (stack_memory_read(&input->memory, slot, WORD, address) != STACK_WHOLE)
        return false;
    *address &= input->arch->address_mask;
    return address_space_find(input->space, *address);
}

static enum stack_ending return_through(const struct v8 *v8, struct frame_state *state,
                                        uint64_t slot, uint64_t caller_fp)
{
    const struct arch *arch = state->arch;
    uint64_t pc;
    if (!read_code_address(v8, slot, &pc))
        return STACK_NO_RULE;
    state->registers.pc = pc;
    state->registers.values[arch->fp] = caller_fp;
    state->registers.values[arch->sp] = slot + WORD;
    state->registers.known = 1ULL << arch->fp | 1ULL << arch->sp;
    return STACK_WHOLE;
}

static enum stack_ending leave_frame(const struct v8 *v8, struct frame_state *state, uint64_t fp)
{
    uint64_t caller_fp;
    enum stack_ending ending = stack_memory_read(state->memory, fp, WORD, &caller_fp);
    return ending == STACK_WHOLE ? return_through(v8, state, fp + WORD, caller_fp) : ending;
}

static struct leaf examine(struct v8 *v8, const struct unwind_frame *frame, uint64_t fp)
{
    uint64_t address;
    for (uint64_t slot = frame->sp; slot < MIN(fp, frame->sp + MAX_FRAMELESS_SIZE); slot += WORD) {
        if (!read_code_address(v8, slot, &address))
            continue;
        struct leaf leaf = leaf_examine(&arch_x86_64, frame->address, code_at, v8);
        // Compiled code may be gone by now. Without a frame it pushes only the frame pointer.
        if (leaf.kind != LEAF_UNKNOWN || !mapping_is_generated(frame->mapping) ||
            slot <= frame->sp + WORD)
            return leaf;
        break;
    }
    return (struct leaf){LEAF_FRAMED, 0};
}

static bool has_marker(const struct frame_state *state, uint64_t fp)
{
    uint64_t marker;
    return stack_memory_read(state->memory, fp - WORD, WORD, &marker) == STACK_WHOLE &&
           (marker & 1 || (marker && marker < MAX_FRAME_MARKER));
}

static bool is_regexp(const struct v8 *v8, const struct unwind_input *input,
                      const struct unwind_frame *frame, uint64_t fp)
{
    uint64_t marker, next;
    if (stack_memory_read(&input->memory, fp - V8_FRAME_CONTEXT, WORD, &marker) != STACK_WHOLE ||
        stack_memory_read(&input->memory, fp - V8_FRAME_FUNCTION, WORD, &next) != STACK_WHOLE)
        return false;
    if (v8->layout.is.regexp_frame)
        return marker == 2ULL * v8->layout.is.regexp_frame;
    // Before they had a marker, such frames began with a string and an index in it. On arm64 it was
    // the isolate and a flag.
    return frame->sp <= fp - V8_FRAME_FUNCTION &&
           (input->arch == &arch_arm64
                ? marker >= MAX_FRAME_MARKER && marker % WORD == 0 && (uint32_t)next <= 1
                : marker & V8_TAG && next <= INT32_MAX);
}

static bool returns_into_own_code(const struct v8 *v8, uint64_t pc)
{
    struct unwind_frame caller = {.address = pc - 1,
                                  .mapping = address_space_find(v8->sample->input->space, pc - 1)};
    return caller.mapping && is_own_code(v8, &caller);
}

// V8's own callers are left by their frame pointers, so their stack pointers need not be exact.
static bool step_on_arm64(struct v8 *v8, struct unwind_step *step, uint64_t fp)
{
    const struct unwind_frame *frame = step->frame;
    struct frame_state state = *step->state;
    struct registers *registers = &state.registers;
    bool is_generated = mapping_is_generated(frame->mapping);
    struct leaf leaf = {LEAF_FRAMED, 0};
    if (step->was_interrupted)
        leaf = leaf_examine(&arch_arm64, frame->address, code_at, v8);
    if (leaf.kind == LEAF_JUMPS)
        leaf.kind = is_generated ? LEAF_FRAMED : LEAF_FRAMELESS;
    // Compiled code may be gone by now. It has a frame at nearly all of its instructions.
    if (leaf.kind == LEAF_UNKNOWN && !is_generated)
        return false;
    uint64_t record = leaf.kind == LEAF_BETWEEN ? frame->sp + leaf.offset : fp, marker = 0;
    if (leaf.kind == LEAF_FRAMELESS) {
        registers->pc = registers->values[arch_arm64.return_address] & arch_arm64.address_mask;
        registers->known &= 1ULL << arch_arm64.fp | 1ULL << arch_arm64.sp;
    } else {
        step->ending = leave_frame(v8, &state, record);
    }
    if (step->ending == STACK_WHOLE && !returns_into_own_code(v8, registers->pc)) {
        if (leaf.kind == LEAF_FRAMELESS || leaf.kind == LEAF_BETWEEN || fp == frame->sp)
            return false;
        stack_memory_read(state.memory, fp - WORD, WORD, &marker);
        bool is_entry = marker == V8_ENTRY_MARKER || marker == V8_CONSTRUCT_ENTRY_MARKER;
        if (!is_entry && !(is_generated && is_regexp(v8, v8->sample->input, frame, fp)))
            return false;
        registers->values[arch_arm64.sp] += is_entry ? ENTRY_SAVED_SIZE : REGEXP_SAVED_SIZE;
    }
    *step->state = state;
    step->frame->notes[NOTE_RECORD] = leaf.kind == LEAF_FRAMELESS ? 0 : record;
    return true;
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct v8 *v8 = state;
    const struct unwind_frame *frame = step->frame;
    const struct arch *arch = step->state->arch;
    uint64_t fp;
    v8->sample = sample;
    if (!registers_get(&step->state->registers, arch->fp, &fp) || fp % WORD ||
        fp - frame->sp > V8_MAX_FRAME_SIZE || !is_own_code(v8, frame))
        return false;
    // Other code without CFI may share V8's file. A frame that is still empty is the same in both.
    if (!mapping_is_generated(frame->mapping) && fp != frame->sp && !has_marker(step->state, fp))
        return false;
    if (arch == &arch_arm64)
        return step_on_arm64(v8, step, fp);
    struct leaf leaf = {LEAF_FRAMED, 0};
    if (step->was_interrupted)
        leaf = examine(v8, frame, fp);
    if (leaf.kind == LEAF_FRAMED)
        step->ending = leave_frame(v8, step->state, fp);
    else if (leaf.kind == LEAF_BETWEEN)
        step->ending = leave_frame(v8, step->state, frame->sp + leaf.offset);
    else if (leaf.kind == LEAF_FRAMELESS)
        step->ending = return_through(v8, step->state, frame->sp + leaf.offset, fp);
    else
        step->ending = STACK_NO_RULE;
    return true;
}

static void follow_whole_stacks(struct v8 *v8, const struct runtime_sample *sample)
{
    v8->options.nests_isolates = true;
    struct recipe *recipe = recipe_new();
    v8_snapshot_recipe(recipe, &v8->layout, &v8->options);
    recipe_plan_stop(&v8->plan);
    recipe_plan_start_for_process(&v8->plan, recipe, sample, v8->bias);
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct v8 *v8 = state;
    if (!v8->layout.version)
        return;
    struct recipe_output output = recipe_output_open(&v8->plan, sample);
    bool lacks_frames = v8_names_rewrite(&v8->names, sample, &output, edits);
    recipe_output_close(&output, edits, lacks_frames);
    if (v8->names.has_met_outer_isolate && !v8->options.nests_isolates)
        follow_whole_stacks(v8, sample);
}

static const char *describe(void *state, const struct runtime_sample *sample, size_t position)
{
    const struct v8 *v8 = state;
    const struct unwind_frame *frame = &sample->stack->frames[position];
    if (!v8->layout.version || frame->stepper != v8 || position + 1 == sample->stack->depth)
        return NULL;
    bool is_arm64 = sample->input->arch == &arch_arm64;
    uint64_t fp = is_arm64 ? frame->notes[NOTE_RECORD] : frame[1].sp - 2 * WORD, marker;
    if (frame->sp + V8_FRAME_CONTEXT > fp ||
        stack_memory_read(&sample->input->memory, fp - V8_FRAME_CONTEXT, WORD, &marker) !=
            STACK_WHOLE)
        return NULL;
    if (is_regexp(v8, sample->input, frame, fp))
        return "[regular expression]";
    bool is_stub = marker && marker < MAX_FRAME_MARKER && !(marker & V8_TAG);
    return is_stub && marker != 2ULL * v8->layout.is.wasm_frame ? "[V8 stub]" : NULL;
}

const struct runtime v8_runtime = {
    .name = "Node.js",
    .supported = "18, 20, 22, 24, 25 and 26",
    .symbols = symbols,
    .examine = v8_examine,
    .attach = attach,
    .detach = detach,
    .memory = memory,
    .forget = forget,
    .step = step,
    .rewrite = rewrite,
    .describe = describe,
};
