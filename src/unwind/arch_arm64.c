#include <elf.h>

#include "unwind/arch.h"

#define FP 29
#define LR 30
#define SP 31
// Positions in the kernel's struct pt_regs, after x0 to x30 and sp.
#define SAVED_PC 32
#define SAVED_SYSTEM_CALL 35

#define CLONE 220
#define CLONE3 435
#define INSTRUCTION_SIZE 4
#define MOVE_SIGRETURN_TO_X8 0xd2801168
#define SVC 0xd4000001
// From the stack pointer to x0 in a signal frame: a siginfo_t, and the start of a ucontext_t.
#define SIGNAL_REGISTERS_OFFSET (128 + 176 + 8)

static enum user_entry load_registers(const __u64 *saved, struct registers *registers)
{
    for (size_t i = 0; i <= SP; i++)
        registers->values[i] = saved[i];
    registers->known = (2ULL << SP) - 1;
    registers->pc = saved[SAVED_PC];
    int32_t call = saved[SAVED_SYSTEM_CALL];
    if (call == CLONE || call == CLONE3)
        return saved[0] ? ENTERED_BY_CLONE : STARTING_BY_CLONE;
    return call < 0 ? ENTERED_BY_INTERRUPT : ENTERED_BY_SYSTEM_CALL;
}

static uint32_t instruction_at(const struct reader *code, size_t position)
{
    struct reader at = reader_at(code, position & ~(size_t)(INSTRUCTION_SIZE - 1));
    return reader_u32(&at);
}

static bool follows_call(struct reader code)
{
    uint32_t instruction = instruction_at(&code, code.position - INSTRUCTION_SIZE);
    return (instruction & 0xfc000000) == 0x94000000 || // bl
           (instruction & 0xfefff000) == 0xd63f0000;   // blr, and those that authenticate
}

static bool is_sigreturn(const struct reader *code, size_t position)
{
    return instruction_at(code, position) == MOVE_SIGRETURN_TO_X8 &&
           instruction_at(code, position + INSTRUCTION_SIZE) == SVC;
}

static void rule_from_code(const struct bare_code *code, struct rule_draft *draft)
{
    size_t position = code->bytes.position;
    if (is_sigreturn(&code->bytes, position) ||
        is_sigreturn(&code->bytes, position - INSTRUCTION_SIZE)) {
        rule_draft_only(draft, RULE_SIGNAL_STEPS);
        rule_draft_add(draft, REGISTER_CFA, STEP_SAVED, SP, SIGNAL_REGISTERS_OFFSET + 8 * SP);
        for (uint8_t i = 0; i <= SAVED_PC; i++)
            rule_draft_add(draft, i, STEP_SAVED, SP, SIGNAL_REGISTERS_OFFSET + 8 * i);
    } else if (position == code->function_start ||
               (code->stubs_start != SIZE_MAX && position - code->stubs_start >= 32)) {
        // The PLT's header pushes; its stubs leave the stack and the link register alone.
        rule_draft_begin(draft, RULE_STEPS, SP, 0);
    }
}

const struct arch arch_arm64 = {
    .machine = EM_AARCH64,
    .word_size = 8,
    .register_count = SP + 1,
    .sp = SP,
    .fp = FP,
    .return_address = LR,
    .has_link_register = true,
    .system_call_size = INSTRUCTION_SIZE,
    .callee_saved = 0x7ffULL << 19,
    .address_mask = (1ULL << 48) - 1,
    .load_registers = load_registers,
    .follows_call = follows_call,
    .rule_from_code = rule_from_code,
};
