#include "unwind/unwinder.h"

#include "unwind/rule_tables.h"

// The entry code of a program or its loader: this near the entry point, this near the stack's top.
#define ENTRY_CODE_SIZE 256
#define ENTRY_FRAME_SIZE 256
// The first function of a fiber is no longer.
#define MAX_FIBER_ENTRY_SIZE KIB
// The largest frame that is searched before an unproven frame pointer is followed.
#define MAX_UNPROVEN_FRAME_SIZE (16 * KIB)

struct walk {
    const struct unwind_input *input;
    struct frame_state state;
    bool was_interrupted;               // so the program counter is not a return address
    bool needs_check;                   // the last step rests on no table
    bool has_used_cfi;                  // for the last step
    const struct unwind_frame *suspect; // whose CFI led nowhere, so its code is asked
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

static inline struct cached_rule find_in_view(const struct walk *walk, struct mapping *mapping,
                                              uint64_t address, uint64_t view)
{
    static const struct rule none = {.kind = RULE_NONE};
    uint64_t offset = mapping_offset_of(mapping, address);
    if (address < mapping->start || address >= mapping->end || offset & RULE_VIEW_MASK)
        return (struct cached_rule){.rule = &none, .reach = CALL_REACHES_ANYWHERE};
    struct cached_rule found = walk->input->find_rule(walk->input->context, mapping, offset | view);
    if (!found.rule && mapping_is_generated(mapping))
        return (struct cached_rule){.rule = &none, .reach = CALL_REACHES_ANYWHERE};
    return found;
}

static inline struct cached_rule find_rule(const struct walk *walk,
                                           const struct unwind_frame *frame, uint64_t address)
{
    if (frame != walk->suspect) {
        struct cached_rule found = find_in_view(walk, frame->mapping, address, 0);
        if (!found.rule || found.rule->kind != RULE_NONE)
            return found;
    }
    return find_in_view(walk, frame->mapping, address, RULE_VIEW_DERIVED);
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

// libc ends the CFI of clone() before its system call, as parent and child part ways there. Go's
// has a bad rule after it.
static const struct rule *rule_at_leaf(const struct walk *walk, struct unwind_frame *frame)
{
    static const struct rule root = {.kind = RULE_ROOT};
    enum user_entry entry = walk->input->entry;
    // On arm64 it goes on, but holds only for the parent.
    if (entry == STARTING_BY_CLONE && walk->state.arch->has_link_register)
        return &root;
    if (entry == ENTERED_BY_INTERRUPT || frame == walk->suspect)
        return find_rule(walk, frame, frame->address).rule;
    const struct rule *rule = find_in_view(walk, frame->mapping, frame->address, 0).rule;
    bool is_in_clone = entry == STARTING_BY_CLONE || entry == ENTERED_BY_CLONE;
    if (!rule || (rule->kind != RULE_NONE && !(rule->kind == RULE_BAD && is_in_clone)))
        return rule;
    if (entry == STARTING_BY_CLONE || is_entry_code(walk, frame))
        return &root;
    // The system call may also be the last instruction of its function.
    uint64_t instruction = frame->address - walk->state.arch->system_call_size;
    frame->address = MAX(instruction, frame->mapping->start);
    rule = find_in_view(walk, frame->mapping, instruction - (entry == ENTERED_BY_CLONE), 0).rule;
    return !rule || rule->kind != RULE_NONE
               ? rule
               : find_in_view(walk, frame->mapping, instruction, RULE_VIEW_DERIVED).rule;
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

// A fiber that is entered by a return, as Ruby's are on arm64, begins with its own start in the
// link register. No function has a return address at which nothing is on the stack.
static bool returns_to_own_start(const struct walk *walk, const struct unwind_frame *frame)
{
    uint64_t pc = walk->state.registers.pc;
    if (!walk->state.arch->has_link_register || !walk->has_used_cfi ||
        frame->address - pc >= MAX_FIBER_ENTRY_SIZE)
        return false;
    const struct rule *rule = find_in_view(walk, frame->mapping, pc, 0).rule;
    return rule && rule->kind == RULE_STEPS && rule_steps(rule)->base == walk->state.arch->sp &&
           !rule_steps(rule)->offset;
}

// Some fibers, such as Ruby's, start with zeros for a return address and a frame pointer, and so
// does musl on arm64. Elsewhere, zeros from a derived rule more likely show that it is wrong.
static bool has_no_caller(struct walk *walk, const struct unwind_frame *frame)
{
    struct frame_state *state = &walk->state;
    uint64_t fp;
    if ((state->registers.pc && !state->arch->has_link_register) || walk->was_interrupted ||
        !registers_get(&state->registers, state->arch->fp, &fp) || fp)
        return false;
    if (returns_to_own_start(walk, frame))
        state->registers.pc = 0;
    return !state->registers.pc && (!walk->needs_check || state->arch->has_link_register);
}

// Whether a frame's address ends a call that can have led to the frame before it.
static enum stack_ending check_call(const struct walk *walk, const struct unwind_frame *frame)
{
    struct cached_rule call = find_in_view(walk, frame->mapping, frame->address, RULE_VIEW_CALLS);
    if (!call.rule)
        return STACK_NO_FILE;
    // A file that is no ELF file has no table of calls.
    bool holds = !call.reach || (!call.cannot_return_here &&
                                 call_reaches(call.reach, frame[-1].address - frame->address));
    return holds ? STACK_WHOLE : STACK_NO_RULE;
}

static enum stack_ending step_to_caller(struct walk *walk, const struct unwind_frame *frame,
                                        const struct rule *rule)
{
    walk->has_used_cfi = false;
    if (!rule)
        return STACK_NO_FILE;
    const struct registers *registers = &walk->state.registers;
    uint64_t sp = registers->values[walk->state.arch->sp];
    bool may_keep_sp = walk->was_interrupted;
    walk->was_interrupted = rule->kind == RULE_SIGNAL_STEPS;
    walk->needs_check = rule->kind == RULE_NONE || rule->source == RULE_FROM_CODE;
    walk->has_used_cfi = rule->kind != RULE_NONE && rule->source == RULE_FROM_CFI;
    // With a link register, a function without a frame leaves no trace on the stack.
    if (rule->kind == RULE_NONE)
        return frame == walk->suspect || (walk->state.arch->has_link_register &&
                                          !mapping_is_generated(frame->mapping))
                   ? STACK_NO_RULE
                   : follow_frame_pointer(walk);
    enum stack_ending ending =
        rule->kind == RULE_BAD ? STACK_BAD_RULE : rule_follow(rule, &walk->state);
    // Only a signal or Go's runtime leads to another stack; anything else that does not climb is a
    // loop.
    if (ending == STACK_WHOLE && !walk->was_interrupted && !rule->switches_stack &&
        registers->values[walk->state.arch->sp] < sp + !may_keep_sp)
        ending = STACK_BAD_RULE;
    return ending == STACK_BAD_RULE && walk->needs_check ? STACK_NO_RULE : ending;
}

// Sets the rule, which holds until the next is found. Returns STACK_WHOLE unless the step that led
// to this frame was wrong.
static enum stack_ending enter_frame(struct walk *walk, struct unwind_frame *frame, bool is_leaf,
                                     const struct rule **rule)
{
    if (walk->was_interrupted) {
        *rule = is_leaf ? rule_at_leaf(walk, frame) : find_rule(walk, frame, frame->address).rule;
        return STACK_WHOLE;
    }
    uint64_t address = frame->address;
    enum stack_ending ending = walk->needs_check ? check_call(walk, frame) : STACK_WHOLE;
    // Generated code without a call there is not the code that was running.
    static const struct rule none = {.kind = RULE_NONE};
    bool is_outdated = mapping_is_generated(frame->mapping) && !walk->needs_check &&
                       check_call(walk, frame) != STACK_WHOLE;
    *rule = is_outdated ? &none : rule_at_caller(walk, frame);
    bool is_trampoline = *rule && ((*rule)->kind == RULE_SIGNAL_STEPS ||
                                   ((*rule)->kind == RULE_ROOT && frame->address != address));
    return is_trampoline ? STACK_WHOLE : ending;
}

// Nearly every frame is a call in a file with CFI, and has been reached by CFI. For any other this
// gives NULL.
static inline const struct rule *usual_rule(const struct walk *walk,
                                            const struct unwind_frame *frame)
{
    if (!walk->has_used_cfi || walk->was_interrupted || frame == walk->suspect ||
        mapping_is_generated(frame->mapping))
        return NULL;
    struct cached_rule found =
        walk->input->find_rule(walk->input->context, frame->mapping,
                               mapping_offset_of(frame->mapping, frame->address) & ~RULE_VIEW_MASK);
    return found.rule && !found.cannot_return_here && found.rule->kind == RULE_STEPS &&
                   found.rule->source == RULE_FROM_CFI
               ? found.rule
               : NULL;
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
    walk->was_interrupted = walk->needs_check = walk->has_used_cfi = false;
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
        const struct rule *rule = usual_rule(walk, frame);
        if (rule) {
            stack->depth++;
            enum stack_ending ending = rule_follow(rule, &walk->state);
            if (ending == STACK_WHOLE && registers->values[walk->state.arch->sp] <= frame->sp)
                return STACK_BAD_RULE;
            if (ending != STACK_WHOLE || has_no_caller(walk, frame))
                return ending;
            continue;
        }
        enum stack_ending ending = enter_frame(walk, frame, !stack->depth, &rule);
        if (ending != STACK_WHOLE)
            return ending;
        stack->depth++;
        if (rule && rule->kind == RULE_ROOT)
            return STACK_WHOLE;
        ending = step_to_caller(walk, frame, rule);
        if (ending != STACK_WHOLE || has_no_caller(walk, frame))
            return ending;
    }
    return STACK_TOO_DEEP;
}

// Returns whether CFI was followed last.
static bool walk_once(const struct unwind_input *input, struct user_stack *stack,
                      const struct unwind_frame *suspect)
{
    struct walk walk = {
        .input = input,
        .state = {input->arch, &input->memory, input->registers},
        .was_interrupted = true,
        .suspect = suspect,
    };
    stack->depth = 0;
    stack->ending = walk_frames(&walk, stack);
    stack->ends_at_zero = stack->ending == STACK_WHOLE && !walk.state.registers.pc;
    if (stack->ending != STACK_WHOLE && stack->depth &&
        is_entry_code(&walk, &stack->frames[stack->depth - 1]))
        stack->ending = STACK_WHOLE;
    return walk.has_used_cfi;
}

void unwind_stack(const struct unwind_input *input, struct user_stack *stack)
{
    if (!walk_once(input, stack, NULL) ||
        (stack->ending != STACK_NO_MAPPING && stack->ending != STACK_BAD_RULE))
        return;
    // CFI that was written by hand is often wrong, and then it mostly leads to no code.
    enum stack_ending ending = stack->ending;
    size_t depth = stack->depth;
    walk_once(input, stack, &stack->frames[depth - 1]);
    if (stack->depth == depth && stack->ending != STACK_WHOLE)
        stack->ending = ending;
}
