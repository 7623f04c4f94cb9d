// Steps over the frames of V8's JIT code and builtins, which have no CFI. Whatever of it makes a
// call has first linked a frame through the frame pointer. Names come from the JIT's map.
#include <elf.h>

#include "base/clock.h"
#include "code/x86.h"
#include "runtime/runtime.h"
#include "runtime/v8/leaf.h"

#define WORD sizeof(uint64_t)
#define BLOCK_SIZE 1024
#define BLOCK_SLOTS 64
// V8's own limit for a whole stack is just under this.
#define MAX_FRAME_SIZE MIB
// Below the saved frame pointer is a tagged pointer to a context, or twice the frame's type.
#define MAX_FRAME_MARKER 128
// Code without a frame pushes at most the registers.
#define MAX_FRAMELESS_SIZE (64 * WORD)

struct code_block {
    uint64_t address, read_at;
    size_t size;
    uint8_t bytes[BLOCK_SIZE + MAX_INSTRUCTION_SIZE];
};

struct v8 {
    uint64_t object_id;
    struct code_block *blocks[BLOCK_SLOTS];
    const struct runtime_sample *sample; // in hand
};

static void *attach(UNUSED const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct v8 *v8 = NEW(struct v8);
    v8->object_id = image->mapping->object->id;
    return v8;
}

static void detach(void *state)
{
    struct v8 *v8 = state;
    for (size_t i = 0; i < BLOCK_SLOTS; i++)
        free(v8->blocks[i]);
    free(v8);
}

// JIT code changes, so a copy of it serves only the samples that were taken before it was made.
static struct reader code_at(void *context, uint64_t address)
{
    struct v8 *v8 = context;
    const struct runtime_sample *sample = v8->sample;
    struct code_block **slot = &v8->blocks[address / BLOCK_SIZE % BLOCK_SLOTS];
    struct code_block *block = *slot = *slot ? *slot : NEW(struct code_block);
    uint64_t start = address - address % BLOCK_SIZE;
    if (block->address != start || block->read_at < sample->sample->record->time) {
        const struct mapping *mapping = address_space_find(sample->input->space, address);
        struct target_range range = {start, sizeof(block->bytes), block->bytes, 0};
        if (mapping)
            target_read_ranges(sample->target, &range, 1);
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
        if (read_code_address(v8, slot, &address))
            return leaf_examine(frame->address, code_at, v8);
    }
    return (struct leaf){LEAF_FRAMED, 0};
}

static bool has_marker(const struct frame_state *state, uint64_t fp)
{
    uint64_t marker;
    return stack_memory_read(state->memory, fp - WORD, WORD, &marker) == STACK_WHOLE &&
           (marker & 1 || (marker && marker < MAX_FRAME_MARKER));
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct v8 *v8 = state;
    const struct unwind_frame *frame = step->frame;
    const struct arch *arch = step->state->arch;
    uint64_t fp;
    v8->sample = sample;
    if (!registers_get(&step->state->registers, arch->fp, &fp) || fp % WORD ||
        fp - frame->sp > MAX_FRAME_SIZE || (step->was_interrupted && arch->machine != EM_X86_64) ||
        !is_own_code(v8, frame))
        return false;
    // Other code without CFI may share V8's file.
    if (!mapping_is_generated(frame->mapping) && !has_marker(step->state, fp))
        return false;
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

const struct runtime v8_runtime = {
    .name = "Node.js",
    .supported = "whole stacks; names with node --perf-basic-prof",
    .symbols = (const char *const[]){"_ZN2v87Isolate10GetCurrentEv", NULL},
    .attach = attach,
    .detach = detach,
    .step = step,
};
