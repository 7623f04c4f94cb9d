#include "unwind/unwinder.h"

// The entry code of a program or its loader: this near the entry point, this near the stack's top.
#define ENTRY_CODE_SIZE 256
#define ENTRY_FRAME_SIZE 256
// The largest frame that is searched before an unproven frame pointer is followed.
#define MAX_UNPROVEN_FRAME_SIZE (16 * KIB)

struct walk {
    const struct unwind_input *input;
    struct frame_state state;
    bool was_interrupted; // so the program counter is not a return address
    struct mapping *last_mapping;
};

static inline struct mapping *find_code(struct walk *walk, uint64_t address)
{
    struct mapping *mapping = walk->last_mapping;
    if (!mapping || address < mapping->start || address >= mapping->end)
        mapping = address_space_find(walk->input->space, address);
    if (mapping)
        walk->last_mapping = mapping;
    return mapping;
}

static inline struct cached_rule find_rule(const struct walk *walk,
                                           const struct unwind_frame *frame, uint64_t address)
{
    static const struct rule none = {.kind = RULE_NONE};
    if (frame->mapping->backing->kind == BACKING_ANONYMOUS || address < frame->mapping->start ||
        address >= frame->mapping->end)
        return (struct cached_rule){.rule = &none};
    return walk->input->find_rule(walk->input->context, frame->mapping,
                                  mapping_offset_of(frame->mapping, address));
}

// A function that keeps no frame pointer leaves its caller's in place, and following that would
// skip a frame. But then its own return address lies below it, so none may be there.
static enum stack_ending follow_frame_pointer(struct walk *walk)
{
    const struct arch *arch = walk->state.arch;
    struct registers *registers = &walk->state.registers;
    uint64_t fp, caller_fp, pc, word, sp = registers->values[arch->sp];
    if (!registers_get(registers, arch->fp, &fp) || fp - sp > MAX_UNPROVEN_FRAME_SIZE ||
        fp % arch->word_size)
        return STACK_NO_RULE;
    for (uint64_t address = sp; address < fp; address += arch->word_size) {
        if (stack_memory_read(walk->state.memory, address, arch->word_size, &word) == STACK_WHOLE &&
            find_code(walk, word & arch->address_mask))
            return STACK_NO_RULE;
    }
    if (stack_memory_read(walk->state.memory, fp, arch->word_size, &caller_fp) != STACK_WHOLE ||
        stack_memory_read(walk->state.memory, fp + arch->word_size, arch->word_size, &pc) !=
            STACK_WHOLE ||
        !find_code(walk, pc & arch->address_mask))
        return STACK_NO_RULE;
    registers->pc = pc & arch->address_mask;
    registers->values[arch->fp] = caller_fp;
    registers->values[arch->sp] = fp + 2 * (uint64_t)arch->word_size;
    registers->known = 1ULL << arch->fp | 1ULL << arch->sp;
    return STACK_WHOLE;
}

static bool is_entry_code(const struct walk *walk, const struct unwind_frame *frame)
{
    const struct object *object = frame->mapping->object;
    uint64_t offset = mapping_offset_of(frame->mapping, frame->address);
    return object && object->facts.entry_offset &&
           offset - object->facts.entry_offset < ENTRY_CODE_SIZE &&
           frame->sp + ENTRY_FRAME_SIZE - walk->input->start_stack <=
               2 * (uint64_t)ENTRY_FRAME_SIZE;
}

// libc ends the CFI of clone() before its system call, as parent and child part ways there.
static const struct rule *rule_at_leaf(const struct walk *walk, struct unwind_frame *frame)
{
    static const struct rule root = {.kind = RULE_ROOT};
    enum user_entry entry = walk->input->entry;
    // On arm64 it goes on, but holds only for the parent.
    if (entry == STARTING_BY_CLONE && walk->state.arch->has_link_register)
        return &root;
    const struct rule *rule = find_rule(walk, frame, frame->address).rule;
    if (!rule || rule->kind != RULE_NONE || entry == ENTERED_BY_INTERRUPT)
        return rule;
    if (entry == STARTING_BY_CLONE || is_entry_code(walk, frame))
        return &root;
    // The system call may also be the last instruction of its function.
    uint64_t instruction = frame->address - walk->state.arch->system_call_size;
    frame->address = MAX(instruction, frame->mapping->start);
    return find_rule(walk, frame, instruction - (entry == ENTERED_BY_CLONE)).rule;
}

// Signal handlers and coroutines return to an address that no call pushed. That address is the
// start of a function, and the byte before it is another's.
static const struct rule *rule_at_caller(const struct walk *walk, struct unwind_frame *frame)
{
    static const struct rule dead_end = {.kind = RULE_BAD}, root = {.kind = RULE_ROOT};
    struct cached_rule found = find_rule(walk, frame, frame->address);
    if (!found.rule || (found.rule->kind != RULE_SIGNAL_STEPS && !found.cannot_return_here))
        return found.rule;
    bool is_root = found.rule->kind == RULE_ROOT;
    uint64_t next = MIN(frame->address + 1, frame->mapping->end - 1);
    const struct rule *rule = find_rule(walk, frame, next).rule;
    if (is_root && !(rule && rule->kind == RULE_ROOT))
        return &root;
    frame->address = next;
    return rule && (rule->kind == RULE_SIGNAL_STEPS || rule->kind == RULE_ROOT) ? rule : &dead_end;
}

// Some fibers, such as Ruby's, start with zeros for a return address and a frame pointer.
static bool has_no_caller(const struct frame_state *state)
{
    uint64_t fp;
    return !state->registers.pc && registers_get(&state->registers, state->arch->fp, &fp) && !fp;
}

static bool may_have_left_frame(struct walk *walk, uint64_t sp)
{
    const struct arch *arch = walk->state.arch;
    uint64_t word;
    return stack_memory_read(walk->state.memory, sp, arch->word_size, &word) != STACK_WHOLE ||
           find_code(walk, word & arch->address_mask);
}

static enum stack_ending step_to_caller(struct walk *walk, const struct rule *rule)
{
    if (!rule)
        return STACK_NO_FILE;
    const struct registers *registers = &walk->state.registers;
    uint64_t sp = registers->values[walk->state.arch->sp];
    bool may_keep_sp = walk->was_interrupted;
    walk->was_interrupted = rule->kind == RULE_SIGNAL_STEPS;
    if (rule->kind == RULE_NONE)
        return follow_frame_pointer(walk);
    if (rule->may_be_returning && may_have_left_frame(walk, sp))
        return STACK_NO_RULE;
    enum stack_ending ending =
        rule->kind == RULE_BAD ? STACK_BAD_RULE : rule_follow(rule, &walk->state);
    // Only a signal or Go's runtime leads to another stack; anything else that does not climb is a
    // loop.
    if (ending == STACK_WHOLE && !walk->was_interrupted && !rule->switches_stack &&
        registers->values[walk->state.arch->sp] < sp + !may_keep_sp)
        return STACK_BAD_RULE;
    return ending;
}

// Returns whether a runtime took the frame.
static bool step_in_runtime(struct walk *walk, struct unwind_step *step)
{
    if (!walk->input->step(walk->input->step_context, step))
        return false;
    uint64_t sp = walk->state.registers.values[walk->state.arch->sp];
    if (step->ending == STACK_WHOLE && !step->is_root &&
        sp < step->frame->sp + !walk->was_interrupted)
        step->ending = STACK_BAD_RULE;
    walk->was_interrupted = false;
    return true;
}

static enum stack_ending walk_frames(struct walk *walk, struct user_stack *stack)
{
    const struct registers *registers = &walk->state.registers;
    while (stack->depth < MAX_USER_FRAMES) {
        struct unwind_frame *frame = &stack->frames[stack->depth];
        frame->address = registers->pc - !walk->was_interrupted;
        frame->sp = registers->values[walk->state.arch->sp];
        frame->mapping = find_code(walk, frame->address);
        if (!frame->mapping || frame->mapping->backing->kind == BACKING_UPROBES)
            return STACK_NO_MAPPING;
        frame->stepper = NULL;
        if (walk->input->step) {
            struct unwind_step step = {
                .frame = frame, .state = &walk->state, .was_interrupted = walk->was_interrupted};
            if (step_in_runtime(walk, &step)) {
                stack->depth++;
                if (step.is_root || step.ending != STACK_WHOLE)
                    return step.ending;
                continue;
            }
        }
        const struct rule *rule = !stack->depth ? rule_at_leaf(walk, frame)
                                  : walk->was_interrupted
                                      ? find_rule(walk, frame, frame->address).rule
                                      : rule_at_caller(walk, frame);
        stack->depth++;
        if (rule && rule->kind == RULE_ROOT)
            return STACK_WHOLE;
        enum stack_ending ending = step_to_caller(walk, rule);
        if (ending != STACK_WHOLE || (!walk->was_interrupted && has_no_caller(&walk->state)))
            return ending;
    }
    return STACK_TOO_DEEP;
}

void unwind_stack(const struct unwind_input *input, struct user_stack *stack)
{
    struct walk walk = {
        .input = input,
        .state = {input->arch, &input->memory, input->registers},
        .was_interrupted = true,
    };
    stack->depth = 0;
    stack->ending = walk_frames(&walk, stack);
    if (stack->ending != STACK_WHOLE && stack->depth &&
        is_entry_code(&walk, &stack->frames[stack->depth - 1]))
        stack->ending = STACK_WHOLE;
}
