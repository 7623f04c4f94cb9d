#include <dwarf.h>

#include "unwind/step.h"

#define MAX_DEPTH 32

struct machine {
    uint64_t stack[MAX_DEPTH];
    size_t depth;
    enum stack_ending ending;
};

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == MAX_DEPTH)
        machine->ending = STACK_BAD_RULE;
    else
        machine->stack[machine->depth++] = value;
}

static uint64_t peek(struct machine *machine, uint64_t below_top)
{
    if (below_top < machine->depth)
        return machine->stack[machine->depth - 1 - below_top];
    machine->ending = STACK_BAD_RULE;
    return 0;
}

static uint64_t pop(struct machine *machine)
{
    uint64_t value = peek(machine, 0);
    machine->depth -= machine->depth > 0;
    return value;
}

static void push_register(struct machine *machine, const struct frame_state *state, uint64_t number,
                          int64_t offset)
{
    uint64_t value = 0;
    if (!registers_get(&state->registers, number, &value))
        machine->ending = STACK_BAD_RULE;
    push(machine, value + offset);
}

static void dereference(struct machine *machine, const struct frame_state *state, uint64_t size)
{
    uint64_t value = 0, address = arch_word(state->arch, pop(machine));
    if (size == 0 || size > sizeof(value))
        machine->ending = STACK_BAD_RULE;
    if (machine->ending == STACK_WHOLE)
        machine->ending = stack_memory_read(state->memory, address, size, &value);
    push(machine, value);
}

static void apply_binary(struct machine *machine, uint32_t code)
{
    uint64_t b = pop(machine), a = pop(machine);
    int64_t left = a, right = b;
    // clang-format off
    switch (code) {
    case DW_OP_and:   push(machine, a & b); break;
    case DW_OP_or:    push(machine, a | b); break;
    case DW_OP_xor:   push(machine, a ^ b); break;
    case DW_OP_plus:  push(machine, a + b); break;
    case DW_OP_minus: push(machine, a - b); break;
    case DW_OP_mul:   push(machine, a * b); break;
    case DW_OP_shl:   push(machine, b < 64 ? a << b : 0); break;
    case DW_OP_shr:   push(machine, b < 64 ? a >> b : 0); break;
    case DW_OP_shra:  push(machine, left >> MIN(b, 63)); break;
    case DW_OP_eq:    push(machine, left == right); break;
    case DW_OP_ne:    push(machine, left != right); break;
    case DW_OP_lt:    push(machine, left < right); break;
    case DW_OP_le:    push(machine, left <= right); break;
    case DW_OP_gt:    push(machine, left > right); break;
    case DW_OP_ge:    push(machine, left >= right); break;
    case DW_OP_swap:  push(machine, b); push(machine, a); break;
    default:          machine->ending = STACK_BAD_RULE;
    }
    // clang-format on
}

static void execute(struct machine *machine, const struct rule_operation *operation,
                    const struct frame_state *state, const uint64_t *cfa)
{
    uint32_t code = operation->code;
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31)
        push(machine, code - DW_OP_lit0);
    else if (code >= DW_OP_const1u && code <= DW_OP_consts)
        push(machine, operation->first);
    else if (code >= DW_OP_breg0 && code <= DW_OP_breg31)
        push_register(machine, state, code - DW_OP_breg0, operation->first);
    else if (code == DW_OP_bregx)
        push_register(machine, state, operation->first, operation->second);
    else if (code == DW_OP_call_frame_cfa && cfa)
        push(machine, *cfa);
    else if (code == DW_OP_deref || code == DW_OP_deref_size)
        dereference(machine, state,
                    code == DW_OP_deref ? state->arch->word_size : operation->first);
    else if (code == DW_OP_plus_uconst)
        push(machine, pop(machine) + operation->first);
    else if (code == DW_OP_dup || code == DW_OP_over)
        push(machine, peek(machine, code == DW_OP_over));
    else if (code == DW_OP_pick)
        push(machine, peek(machine, operation->first));
    else if (code == DW_OP_drop)
        pop(machine);
    else if (code == DW_OP_neg || code == DW_OP_not)
        push(machine, ~pop(machine) + (code == DW_OP_neg));
    else if (code != DW_OP_nop)
        apply_binary(machine, code);
}

enum stack_ending expression_evaluate(const struct rule_operation *operations, size_t count,
                                      const struct frame_state *state, const uint64_t *cfa,
                                      uint64_t *result)
{
    struct machine machine = {.ending = STACK_WHOLE};
    for (size_t i = 0; i < count && machine.ending == STACK_WHOLE; i++)
        execute(&machine, &operations[i], state, cfa);
    *result = machine.ending == STACK_WHOLE ? pop(&machine) : 0;
    return machine.ending;
}
