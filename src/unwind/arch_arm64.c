#include <elf.h>

#include "unwind/arch.h"

// Positions in the kernel's struct pt_regs, after x0 to x30 and sp.
#define SAVED_PC 32
#define SAVED_SYSTEM_CALL 35

#define CLONE 220
#define CLONE3 435
#define FIRST_CALLEE_SAVED 19
#define FP 29
#define LR 30
#define SP 31
#define INSTRUCTION_SIZE 4

static enum user_entry load_registers(const __u64 *saved, struct registers *registers)
{
    for (size_t i = 0; i <= SP; i++)
        registers->values[i] = saved[i];
    registers->known = (2ULL << SP) - 1;
    registers->pc = saved[SAVED_PC];
    int32_t call = saved[SAVED_SYSTEM_CALL];
    // A child that was given no stack, as by fork(), goes on with its parent's frames.
    if ((call == CLONE || call == CLONE3) && saved[0] == 0 && saved[1])
        return STARTING_BY_CLONE;
    return call < 0 ? ENTERED_BY_INTERRUPT : ENTERED_BY_SYSTEM_CALL;
}

const struct arch arch_arm64 = {
    .machine = EM_AARCH64,
    .word_size = 8,
    .register_count = SP + 1,
    .sp = SP,
    .fp = FP,
    .return_address = LR,
    .has_link_register = true,
    .instruction_alignment = INSTRUCTION_SIZE,
    .system_call_size = INSTRUCTION_SIZE,
    .callee_saved = 0x7ffULL << FIRST_CALLEE_SAVED,
    .address_mask = (1ULL << 48) - 1,
    .load_registers = load_registers,
};
