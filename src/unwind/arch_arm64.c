#include <elf.h>

#include "unwind/arch.h"
#include "unwind/arm64_trace.h"

// Positions in the kernel's struct pt_regs, after x0 to x30 and sp.
#define SAVED_PC 32
#define SAVED_SYSTEM_CALL 35

#define CLONE 220
#define CLONE3 435
#define MOVE_SIGRETURN_TO_X8 0xd2801168
#define MOVE_SP_TO_FP 0x910003fd
#define PUSH_FRAME 0xa9a07bfd
#define PUSH_FRAME_MASK 0xffe07fff
#define HINT 0xd503201f // nop, bti, paciasp
#define HINT_MASK 0xfffff01f
#define MAX_PROLOGUE_SIZE 32
#define SVC 0xd4000001
// From the stack pointer to x0 in a signal frame: a siginfo_t, and the start of a ucontext_t.
#define SIGNAL_REGISTERS_OFFSET (128 + 176 + 8)

static enum user_entry load_registers(const __u64 *saved, struct registers *registers)
{
    for (size_t i = 0; i <= ARM64_SP; i++)
        registers->values[i] = saved[i];
    registers->known = (2ULL << ARM64_SP) - 1;
    registers->pc = saved[SAVED_PC];
    int32_t call = saved[SAVED_SYSTEM_CALL];
    // A child that was given no stack, as by fork(), goes on with its parent's frames.
    if ((call == CLONE || call == CLONE3) && saved[0] == 0 && saved[1])
        return STARTING_BY_CLONE;
    return call < 0 ? ENTERED_BY_INTERRUPT : ENTERED_BY_SYSTEM_CALL;
}

static bool follows_call(const struct reader *code)
{
    return arm64_is_call(arm64_instruction_at(code, code->position - ARM64_INSTRUCTION_SIZE));
}

static bool is_sigreturn(const struct reader *code, size_t position)
{
    return arm64_instruction_at(code, position) == MOVE_SIGRETURN_TO_X8 &&
           arm64_instruction_at(code, position + ARM64_INSTRUCTION_SIZE) == SVC;
}

// For a function that never returns: "stp x29, x30, [sp, #-SIZE]!", and soon "mov x29, sp".
static bool rule_from_prologue(const struct bare_code *code, struct rule_draft *draft)
{
    int32_t size = 0;
    for (size_t at = code->function_start;
         at < code->bytes.position && at - code->function_start < MAX_PROLOGUE_SIZE;
         at += ARM64_INSTRUCTION_SIZE) {
        uint32_t instruction = arm64_instruction_at(&code->bytes, at);
        if (!size && (instruction & PUSH_FRAME_MASK) == PUSH_FRAME)
            size = 8 * (128 - (instruction >> 15 & 127));
        else if (!size && (instruction & HINT_MASK) != HINT)
            return false;
        if (size && instruction == MOVE_SP_TO_FP) {
            rule_draft_begin(draft, RULE_STEPS, ARM64_FP, size);
            for (uint8_t i = ARM64_FIRST_CALLEE_SAVED; i < ARM64_FP; i++)
                rule_draft_add(draft, i, STEP_LOST, 0, 0);
            rule_draft_add(draft, ARM64_FP, STEP_SAVED, ARM64_FP, 0);
            rule_draft_add(draft, ARM64_LR, STEP_SAVED, ARM64_FP, 8);
            return true;
        }
    }
    return false;
}

static void rule_from_code(const struct bare_code *code, struct rule_draft *draft)
{
    size_t position = code->bytes.position;
    if (is_sigreturn(&code->bytes, position) ||
        is_sigreturn(&code->bytes, position - ARM64_INSTRUCTION_SIZE)) {
        rule_draft_only(draft, RULE_SIGNAL_STEPS);
        rule_draft_add(draft, REGISTER_CFA, STEP_SAVED, ARM64_SP,
                       SIGNAL_REGISTERS_OFFSET + 8 * ARM64_SP);
        for (uint8_t i = 0; i <= SAVED_PC; i++)
            rule_draft_add(draft, i, STEP_SAVED, ARM64_SP, SIGNAL_REGISTERS_OFFSET + 8 * i);
    } else if (position == code->function_start ||
               (code->stubs_start != SIZE_MAX && position - code->stubs_start >= 32)) {
        // The PLT's header pushes; its stubs leave the stack and the link register alone.
        rule_draft_begin(draft, RULE_STEPS, ARM64_SP, 0);
    } else if (!arm64_trace_to_return(&code->bytes, draft) && !rule_from_prologue(code, draft)) {
        rule_draft_only(draft, RULE_BAD);
    }
}

const struct arch arch_arm64 = {
    .machine = EM_AARCH64,
    .word_size = 8,
    .register_count = ARM64_SP + 1,
    .sp = ARM64_SP,
    .fp = ARM64_FP,
    .return_address = ARM64_LR,
    .has_link_register = true,
    .instruction_alignment = ARM64_INSTRUCTION_SIZE,
    .system_call_size = ARM64_INSTRUCTION_SIZE,
    .callee_saved = 0x7ffULL << ARM64_FIRST_CALLEE_SAVED,
    .address_mask = (1ULL << 48) - 1,
    .load_registers = load_registers,
    .follows_call = follows_call,
    .rule_from_code = rule_from_code,
};
