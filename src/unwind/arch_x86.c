// x86-64 and i386.
#include <elf.h>

#include "unwind/arch.h"

// Positions in the kernel's struct pt_regs, which holds a 32-bit task's registers too.
enum {
    R15,
    R14,
    R13,
    R12,
    BP,
    BX,
    R11,
    R10,
    R9,
    R8,
    AX,
    CX,
    DX,
    SI,
    DI,
    ORIG_AX,
    IP,
    SP = 19
};

// For each DWARF register.
static const uint8_t saved_64[] = {AX, DX,  CX,  BX,  SI,  DI,  BP,  SP, R8,
                                   R9, R10, R11, R12, R13, R14, R15, IP};
static const uint8_t saved_32[] = {AX, CX, DX, BX, SP, BP, SI, DI, IP};

#define CLONE_64 56
#define CLONE_32 120
#define CLONE3 435

static enum user_entry load(const struct arch *arch, const uint8_t *positions, int32_t clone,
                            const __u64 *saved, struct registers *registers)
{
    for (size_t i = 0; i < arch->register_count; i++)
        registers->values[i] = saved[positions[i]] & arch->address_mask;
    registers->known = (1ULL << arch->register_count) - 1;
    registers->pc = saved[IP] & arch->address_mask;
    // Interrupts and exceptions leave -1 there.
    int32_t call = saved[ORIG_AX];
    if (call == clone || call == CLONE3)
        return saved[AX] ? ENTERED_BY_CLONE : STARTING_BY_CLONE;
    return call < 0 ? ENTERED_BY_INTERRUPT : ENTERED_BY_SYSTEM_CALL;
}

static enum user_entry load_64(const __u64 *saved, struct registers *registers)
{
    return load(&arch_x86_64, saved_64, CLONE_64, saved, registers);
}

static enum user_entry load_32(const __u64 *saved, struct registers *registers)
{
    return load(&arch_i386, saved_32, CLONE_32, saved, registers);
}

const struct arch arch_x86_64 = {
    .machine = EM_X86_64,
    .word_size = 8,
    .register_count = ARRAY_SIZE(saved_64),
    .sp = 7,
    .fp = 6,
    .return_address = 16,
    .instruction_alignment = 1,
    .system_call_size = 2,
    .callee_saved = 1 << 3 | 1 << 6 | 0xf << 12,
    .address_mask = UINT64_MAX,
    .load_registers = load_64,
};

const struct arch arch_i386 = {
    .machine = EM_386,
    .word_size = 4,
    .register_count = ARRAY_SIZE(saved_32),
    .sp = 4,
    .fp = 5,
    .return_address = 8,
    .instruction_alignment = 1,
    .system_call_size = 2,
    .callee_saved = 1 << 3 | 7 << 5,
    .address_mask = UINT32_MAX,
    .load_registers = load_32,
};
