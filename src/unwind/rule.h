// How to get from a frame to its caller's: one row of CFI, or what stands in for it. A rule is a
// flat run of bytes, so that it can come from a worker and equal ones can be stored once.
#pragma once

#include "base/macros.h"

// Registers go by their DWARF numbers, all below this.
#define REGISTER_COUNT 33
// As a step's base: the canonical frame address, which is the caller's stack pointer.
#define REGISTER_CFA 0xff
// As a step's base: the members of `struct parked_registers`. The stack pointers are targets too.
#define REGISTER_SYSTEM_SP 0xfb
#define REGISTER_PARKED_SP 0xfc
#define REGISTER_PARKED_LINK 0xfd
#define REGISTER_PARKED_PC 0xfe
#define MAX_RULE_OPERATIONS 128

static inline bool register_is_parked_sp(uint8_t number)
{
    return number == REGISTER_SYSTEM_SP || number == REGISTER_PARKED_SP;
}

enum rule_kind {
    RULE_NONE, // nothing is known; a frame pointer is followed only if it checks out
    RULE_BAD,  // there is CFI, but it cannot be followed
    RULE_ROOT, // the thread's entry
    RULE_STEPS,
    RULE_SIGNAL_STEPS, // the caller was interrupted, so its address is no return address
    RULE_KIND_COUNT,
};

enum rule_source_kind {
    RULE_FROM_CFI,
    RULE_FROM_GO,
    RULE_FROM_CODE, // so a step by it is checked against the caller's call
};

enum step_kind {
    STEP_SAVED,          // in memory at base + offset
    STEP_VALUE,          // base + offset
    STEP_SAVED_COMPUTED, // in memory at the result of the operations
    STEP_VALUE_COMPUTED,
    STEP_LOST,
    STEP_KIND_COUNT,
};

// Gives the caller's value of one register. Those without a step keep theirs if callee-saved.
struct rule_step {
    uint8_t target;
    uint8_t kind;
    uint8_t base;
    uint8_t operation_count;
    int32_t offset; // or the first operation
};

// Of a DWARF expression.
struct rule_operation {
    uint32_t code;
    int32_t second;
    int64_t first;
};

// Followed by its steps, the CFA's first, and then its operations.
struct rule {
    uint8_t kind;
    uint8_t step_count;
    uint8_t operation_count;
    uint8_t switches_stack; // so the caller's frame may lie below
    uint8_t source;
    uint8_t zero;
    // Not 0 in a plain rule, as nearly all are: the CFA is a register plus an offset, and the other
    // registers are lost, or saved in whole words within this many bytes below it.
    uint16_t saved_span;
};

static inline const struct rule_step *rule_steps(const struct rule *rule)
{
    return (const struct rule_step *)(rule + 1);
}

static inline const struct rule_operation *rule_operations(const struct rule *rule)
{
    return (const struct rule_operation *)(rule_steps(rule) + rule->step_count);
}

#define MAX_RULE_SIZE                                                                              \
    (sizeof(struct rule) + (REGISTER_COUNT + 1) * sizeof(struct rule_step) +                       \
     MAX_RULE_OPERATIONS * sizeof(struct rule_operation))

static inline size_t rule_size(const struct rule *rule)
{
    return sizeof(*rule) + rule->step_count * sizeof(struct rule_step) +
           rule->operation_count * sizeof(struct rule_operation);
}

// Whether these bytes, aligned to 8, are a rule that is safe to follow.
bool rule_is_valid(const void *bytes, size_t size);
// What `saved_span` of a valid rule should be. Without it a rule is only slower to follow.
uint16_t rule_saved_span(const struct rule *rule);

// A rule in the making, and the range that it holds for.
struct rule_draft {
    uint64_t start, end;
    struct rule rule;
    struct rule_step steps[REGISTER_COUNT + 1];
    struct rule_operation operations[MAX_RULE_OPERATIONS];
};

// Starts a rule whose CFA is a register plus an offset.
void rule_draft_begin(struct rule_draft *draft, enum rule_kind kind, uint8_t base, int32_t offset);
void rule_draft_add(struct rule_draft *draft, uint8_t target, enum step_kind kind, uint8_t base,
                    int32_t offset);
// Makes it a rule of a kind that has no steps.
void rule_draft_only(struct rule_draft *draft, enum rule_kind kind);
