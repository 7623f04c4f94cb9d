// Follows one rule from a frame's registers to its caller's.
#pragma once

#include "unwind/arch.h"
#include "unwind/stack_memory.h"

// What rules and their expressions can see.
struct frame_state {
    const struct arch *arch;
    const struct stack_memory *memory;
    struct registers registers;
};

// Both return STACK_WHOLE, or why they failed.

// `rule` has steps. On failure the registers stay as they were.
enum stack_ending rule_follow(const struct rule *rule, struct frame_state *state);
// A DWARF expression without branches. `cfa` is NULL while the CFA itself is computed.
enum stack_ending expression_evaluate(const struct rule_operation *operations, size_t count,
                                      const struct frame_state *state, const uint64_t *cfa,
                                      uint64_t *result);

static inline bool registers_get(const struct registers *registers, uint64_t number,
                                 uint64_t *value)
{
    if (number >= REGISTER_COUNT || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

// Addresses wrap at the word size.
static inline uint64_t arch_word(const struct arch *arch, uint64_t value)
{
    return arch->word_size == 4 ? (uint32_t)value : value;
}
