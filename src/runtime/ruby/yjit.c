#include "runtime/ruby/yjit.h"

#include "unwind/rule_tables.h"

#define WORD sizeof(uint64_t)
#define STACK_ALIGNMENT (2 * WORD)
// The frame, and all the registers that a stub or a call may push on top of it.
#define MAX_FRAME_SIZE 384
#define SAVED_COUNT 3

// In 3.1, the first bytes of the code that makes a frame, and how far it goes on from there.
#define MAKES_RUBY_FRAME 0x246c894d40ed8349ULL // sub $64,%r13; mov %r13,16(%r12)
#define MAKES_C_FRAME 0x8b494010246c8349ULL    // subq $64,16(%r12); mov 16(%r12),%rcx
#define FRAME_IS_INNERMOST_AT 6
#define FRAME_IS_FILLED_AT 54

// YJIT pushes these registers on the way in. It then keeps the execution context in the second.
static const uint8_t x86_saved[SAVED_COUNT] = {13, 12, 3}, arm64_saved[SAVED_COUNT] = {19, 20, 21};

static bool holds_context(const struct registers *registers, const uint8_t *saved, uint64_t context)
{
    uint64_t value;
    return context && registers_get(registers, saved[1], &value) && value == context;
}

// Of the call that ends at this address in a file, or 0.
static uint16_t reach_of_call(const struct unwind_input *input, struct mapping *mapping,
                              uint64_t address)
{
    struct cached_rule call = input->find_rule(
        input->context, mapping, mapping_offset_of(mapping, address - 1) | RULE_VIEW_CALLS);
    return call.rule && !call.cannot_return_here ? call.reach : 0;
}

// The caller's registers lie below `top`. Those that are not on the stack are still in place, or
// again.
static void leave_frame(struct frame_state *state, const uint8_t *saved, uint64_t top,
                        size_t push_size)
{
    const struct arch *arch = state->arch;
    struct registers *registers = &state->registers;
    registers->known &= arch->callee_saved | 1ULL << arch->sp;
    for (size_t i = 0; i < SAVED_COUNT; i++) {
        uint64_t slot = top - (i + 1) * push_size;
        if (slot < registers->values[arch->sp])
            break;
        bool is_known = stack_memory_read(state->memory, slot, WORD,
                                          &registers->values[saved[i]]) == STACK_WHOLE;
        registers->known = (registers->known & ~(1ULL << saved[i])) | (uint64_t)is_known
                                                                          << saved[i];
    }
}

// With --yjit-perf the frame begins with the caller's frame pointer, and a word of padding.
static void return_on_x86(struct frame_state *state, uint64_t slot, uint64_t address)
{
    struct registers *registers = &state->registers;
    uint64_t fp, top = slot;
    if (registers_get(registers, arch_x86_64.fp, &fp) && fp == slot - WORD &&
        stack_memory_read(state->memory, fp, WORD, &registers->values[arch_x86_64.fp]) ==
            STACK_WHOLE)
        top -= 2 * WORD;
    leave_frame(state, x86_saved, top, WORD);
    registers->pc = address;
    registers->values[arch_x86_64.sp] = slot + WORD;
}

// The frame grows only by pushes, so it holds no stale word, and the first return address is its
// own.
static bool step_on_x86(const struct ruby_interpreter *interpreter, uint64_t context,
                        const struct unwind_input *input, struct unwind_step *step)
{
    uint64_t sp = step->frame->sp, address;
    // On the way in and out the register is the caller's.
    if (!holds_context(&step->state->registers, x86_saved, context) &&
        !code_piece_has(interpreter->compiled, step->frame->address))
        return false;
    for (uint64_t slot = sp | WORD; slot - sp <= MAX_FRAME_SIZE; slot += STACK_ALIGNMENT) {
        if (stack_memory_read(step->state->memory, slot, WORD, &address) != STACK_WHOLE)
            return false;
        struct mapping *mapping = address_space_find(input->space, address - 1);
        if (!mapping || mapping_is_generated(mapping))
            continue;
        uint16_t reach = reach_of_call(input, mapping, address);
        if (!reach)
            continue;
        if (reach != CALL_REACHES_ANYWHERE || mapping->object != interpreter->file)
            return false;
        return_on_x86(step->state, slot, address);
        return true;
    }
    return false;
}

// Here the frame always has a frame pointer, and each push takes two words.
static bool step_on_arm64(const struct ruby_interpreter *interpreter, uint64_t context,
                          const struct unwind_input *input, struct unwind_step *step)
{
    struct frame_state *state = step->state;
    uint64_t fp, caller_fp, address;
    if (!holds_context(&state->registers, arm64_saved, context) ||
        !registers_get(&state->registers, arch_arm64.fp, &fp) ||
        fp - step->frame->sp > MAX_FRAME_SIZE ||
        fp - step->frame->sp < SAVED_COUNT * STACK_ALIGNMENT ||
        stack_memory_read(state->memory, fp, WORD, &caller_fp) != STACK_WHOLE ||
        stack_memory_read(state->memory, fp + WORD, WORD, &address) != STACK_WHOLE)
        return false;
    address &= arch_arm64.address_mask;
    struct mapping *mapping = address_space_find(input->space, address - 1);
    if (!mapping || mapping->object != interpreter->file ||
        reach_of_call(input, mapping, address) != CALL_REACHES_ANYWHERE)
        return false;
    leave_frame(state, arm64_saved, fp, STACK_ALIGNMENT);
    state->registers.pc = address;
    state->registers.values[arch_arm64.fp] = caller_fp;
    state->registers.values[arch_arm64.sp] = fp + 2 * WORD;
    return true;
}

bool yjit_step(struct ruby_interpreter *interpreter, uint64_t context,
               const struct unwind_input *input, struct unwind_step *step)
{
    if (input->arch != &arch_x86_64)
        return step_on_arm64(interpreter, context, input, step);
    if (!step_on_x86(interpreter, context, input, step))
        return false;
    // Only YJIT's code is called by the interpreter itself.
    uint64_t caller = step->state->registers.pc;
    struct code_piece *known = &interpreter->compiled;
    if (code_piece_has(interpreter->loop, caller) || code_piece_has(interpreter->core, caller))
        *known = (struct code_piece){MIN(known->start ?: UINT64_MAX, step->frame->mapping->start),
                                     MAX(known->end, step->frame->mapping->end)};
    return true;
}

void yjit_if_making_frame(struct recipe *recipe, struct recipe_value context,
                          struct recipe_label label)
{
    if (arch_of_task(false) != &arch_x86_64)
        return;
    struct recipe_label done = recipe_label(recipe), former = recipe_on_fault(recipe, done);
    recipe_if(recipe, recipe_register(x86_saved[1]), RECIPE_NOT_EQUAL, context, done);
    struct recipe_value at = recipe_subtract(recipe, recipe_pc(), FRAME_IS_INNERMOST_AT);
    struct recipe_value end = recipe_subtract(recipe, recipe_pc(), FRAME_IS_FILLED_AT);
    struct recipe_label each = recipe_here(recipe);
    struct recipe_value code = recipe_load_word(recipe, at, 0);
    recipe_if(recipe, code, RECIPE_EQUAL, MAKES_RUBY_FRAME, label);
    recipe_if(recipe, code, RECIPE_EQUAL, MAKES_C_FRAME, label);
    recipe_set(recipe, at, recipe_subtract(recipe, at, 1));
    recipe_if(recipe, at, RECIPE_ABOVE, end, each);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
}
