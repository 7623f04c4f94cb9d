#include "unwind/step.h"

// No stack lies here.
#define LOST_SP 1

static bool get_base(const struct frame_state *state, uint8_t base, uint64_t *value)
{
    const struct parked_registers *parked = &state->memory->parked;
    switch (base) {
    case REGISTER_SYSTEM_SP:
        return (*value = state->registers.system_sp ?: parked->system_sp);
    case REGISTER_PARKED_SP:
        return (*value = state->registers.parked_sp ?: parked->sp);
    case REGISTER_PARKED_LINK:
        return (*value = parked->link_register);
    case REGISTER_PARKED_PC:
        return (*value = parked->pc);
    default:
        return registers_get(&state->registers, base, value);
    }
}

static enum stack_ending take_step(const struct rule *rule, const struct rule_step *step,
                                   const struct frame_state *state, const uint64_t *cfa,
                                   uint64_t *value)
{
    if (step->kind == STEP_SAVED || step->kind == STEP_VALUE) {
        if (step->base == REGISTER_CFA && cfa)
            *value = *cfa;
        else if (!get_base(state, step->base, value))
            return STACK_BAD_RULE;
        *value += step->offset;
    } else if (step->kind == STEP_LOST) {
        return STACK_BAD_RULE;
    } else {
        enum stack_ending ending = expression_evaluate(rule_operations(rule) + step->offset,
                                                       step->operation_count, state, cfa, value);
        if (ending != STACK_WHOLE)
            return ending;
    }
    *value = arch_word(state->arch, *value);
    if (step->kind == STEP_SAVED || step->kind == STEP_SAVED_COMPUTED)
        return stack_memory_read(state->memory, *value, state->arch->word_size, value);
    return STACK_WHOLE;
}

__attribute__((noinline)) static enum stack_ending follow_any(const struct rule *rule,
                                                              struct frame_state *state)
{
    const struct arch *arch = state->arch;
    const struct rule_step *steps = rule_steps(rule);
    struct registers *registers = &state->registers;
    const uint64_t link_register = (uint64_t)arch->has_link_register << arch->return_address;
    uint64_t cfa, pc = 0, values[REGISTER_COUNT + 1];
    enum stack_ending ending = take_step(rule, &steps[0], state, NULL, &cfa);
    if (ending != STACK_WHOLE)
        return ending;

    // Without a step, the return address is still in the link register, if there is one.
    ending = arch->has_link_register && registers_get(registers, arch->return_address, &pc)
                 ? STACK_WHOLE
                 : STACK_BAD_RULE;
    uint64_t known = registers->known & arch->callee_saved, restored = 0;
    for (size_t i = 1; i < rule->step_count; i++) {
        enum stack_ending outcome = take_step(rule, &steps[i], state, &cfa, &values[i]);
        if (register_is_parked_sp(steps[i].target)) {
            values[i] = outcome == STACK_WHOLE && values[i] ? values[i] : LOST_SP;
            continue;
        }
        uint64_t bit = 1ULL << steps[i].target;
        known &= ~bit;
        restored |= outcome == STACK_WHOLE ? bit : 0;
        // A signal frame on arm64 gives the program counter itself, after the link register.
        if (steps[i].target == arch->return_address || steps[i].target == arch->register_count) {
            ending = outcome;
            pc = outcome == STACK_WHOLE ? values[i] : 0;
        }
    }
    if (ending != STACK_WHOLE)
        return ending;

    registers->values[arch->sp] = cfa;
    for (size_t i = 1; i < rule->step_count; i++) {
        if (steps[i].target == REGISTER_SYSTEM_SP)
            registers->system_sp = values[i];
        else if (steps[i].target == REGISTER_PARKED_SP)
            registers->parked_sp = values[i];
        else if (restored >> steps[i].target & 1)
            registers->values[steps[i].target] = values[i];
    }
    registers->known = known | restored | 1ULL << arch->sp;
    registers->pc = pc & arch->address_mask;
    // The call itself overwrote the caller's link register.
    if (rule->kind != RULE_SIGNAL_STEPS)
        registers->known &= ~link_register;
    return STACK_WHOLE;
}

static bool restores(const struct rule_step *step, uint8_t target)
{
    return step->target == target && step->kind == STEP_SAVED;
}

// One check of the bounds serves all the steps of a plain rule, and then none can fail.
enum stack_ending rule_follow(const struct rule *rule, struct frame_state *state)
{
    const struct arch *arch = state->arch;
    const struct rule_step *steps = rule_steps(rule), *end = steps + rule->step_count;
    struct registers *registers = &state->registers;
    uint64_t cfa, span = rule->saved_span;
    // CFI gives the return address last, and rules from elsewhere first.
    if (!span || arch->word_size != sizeof(uint64_t) ||
        !(restores(end - 1, arch->return_address) || restores(steps + 1, arch->return_address)) ||
        !registers_get(registers, steps->base, &cfa))
        return follow_any(rule, state);
    cfa += steps->offset;
    const uint8_t *saved = stack_memory_peek(state->memory, cfa - span, span);
    if (!saved)
        return follow_any(rule, state);

    uint64_t known = registers->known & arch->callee_saved;
    registers->values[arch->sp] = cfa;
    for (const struct rule_step *step = steps + 1; step < end; step++) {
        uint64_t bit = 1ULL << step->target;
        if (step->kind == STEP_LOST) {
            known &= ~bit;
        } else {
            known |= bit;
            memcpy(&registers->values[step->target], saved + span + step->offset, sizeof(uint64_t));
        }
    }
    registers->pc = registers->values[arch->return_address] & arch->address_mask;
    if (arch->has_link_register)
        known &= ~(1ULL << arch->return_address);
    registers->known = known | 1ULL << arch->sp;
    return STACK_WHOLE;
}
