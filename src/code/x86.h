// The length and the outline of an x86 instruction. This is profd's only decoder of them.
#pragma once

#include "base/reader.h"

#define MAX_INSTRUCTION_SIZE 15

// As instructions number them.
enum x86_register {
    X86_AX,
    X86_CX,
    X86_DX,
    X86_BX,
    X86_SP,
    X86_BP,
    X86_SI,
    X86_DI,
    X86_R11 = 11,
    X86_R13 = 13,
    X86_REGISTER_COUNT = 16,
    X86_NO_BASE = X86_REGISTER_COUNT,
};

// The mode of an operand that is a register.
#define X86_DIRECT 3

// The bits of `prefixes`.
enum x86_prefix {
    X86_SHORT_OPERANDS = 1 << 0,
    X86_SHORT_ADDRESSES = 1 << 1,
    X86_REP = 1 << 2,
    X86_REPNE = 1 << 3,
    X86_LOCK = 1 << 4,
    X86_THREAD_SEGMENT = 1 << 5, // fs or gs
    X86_OTHER_SEGMENT = 1 << 6,
    X86_REX = 1 << 7,
};

struct x86_instruction {
    uint8_t size;
    uint8_t map; // 0 for one-byte opcodes, 1 after 0F, 2 after 0F 38, 3 after 0F 3A
    uint8_t opcode;
    uint8_t prefixes;
    bool has_operands, is_wide;
    bool is_vex;           // or EVEX or XOP
    bool has_no_base;      // the displacement is the address, with any index
    bool is_pc_relative;   // the displacement counts from the instruction's end
    uint8_t mode, reg, rm; // of ModRM, with REX's extensions; without it `rm` is in the opcode
    uint8_t third;         // the register that VEX names
    uint8_t base;          // of a memory operand that is just this plus the displacement
    int32_t displacement;
    int64_t immediate;
};

// False for bytes that are cut off, are no instruction, or one whose length depends on the maker of
// the processor.
bool x86_decode(struct reader code, struct x86_instruction *out);
bool x86_decode_32(struct reader code, struct x86_instruction *out);
// A bit for each general register that it may write, apart from the stack pointer in pushes, pops,
// calls and returns.
uint32_t x86_written_registers(const struct x86_instruction *at);

static inline bool x86_is_call(const struct x86_instruction *at)
{
    return !at->map && (at->opcode == 0xe8 || (at->opcode == 0xff && at->reg % 8 == 2));
}

// Conditional or not. It leads as far from its end as `immediate` says.
static inline bool x86_is_direct_jump(const struct x86_instruction *at)
{
    return at->map ? at->map == 1 && !at->is_vex && at->opcode >> 4 == 8
                   : at->opcode >> 4 == 7 || at->opcode == 0xe9 || at->opcode == 0xeb;
}

// False for jumps, returns and traps.
static inline bool x86_may_go_on(const struct x86_instruction *at)
{
    uint8_t opcode = at->opcode;
    return at->map ? at->map != 1 || opcode != 0x0b
                   : opcode != 0xc2 && opcode != 0xc3 && opcode != 0xcc && opcode != 0xe9 &&
                         opcode != 0xeb && opcode != 0xf4 && (opcode != 0xff || at->reg % 8 != 4);
}

// What assemblers pad code with.
static inline bool x86_is_filler(const struct x86_instruction *at)
{
    return at->map ? at->map == 1 && at->opcode == 0x1f
                   : at->opcode == 0x90 || at->opcode == 0xcc || at->opcode == 0xf4;
}
