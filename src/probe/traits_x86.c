#include "code/x86.h"
#include "probe/traits.h"

static bool has_memory_operand(const struct x86_instruction *at)
{
    return at->has_operands && at->mode != X86_DIRECT;
}

// The kernel refuses these prefixes and opcodes, silently if the file is mapped only later. It
// also takes some VEX and EVEX opcodes for the jumps and pushes with the same number, and would
// emulate those instead.
static bool is_probeable(const struct x86_instruction *at)
{
    if (at->is_vex || at->prefixes & (X86_LOCK | X86_OTHER_SEGMENT))
        return false;
    switch (at->map << 8 | at->opcode) {
    case 0x17:
    case 0x8e:
    case 0x9c ... 0x9d:
    case 0xe4 ... 0xe7:
    case 0xec ... 0xef:
    case 0xfa ... 0xfb:
    case 0x100 ... 0x101:
        return false;
    case 0xa4 ... 0xa7:
    case 0xaa ... 0xaf:
        return !(at->prefixes & (X86_REP | X86_REPNE));
    case 0xc6 ... 0xc7: // xabort, xbegin
        return at->reg % 8 != 7;
    // Recent kernels speed up a probe on a nop of one of these sizes by making it a call, whose
    // return address can land on what a leaf function keeps below its stack pointer.
    case 0x11f:
        return at->size != 5 && at->size != 10;
    default:
        return true;
    }
}

static bool writes_to_operand(const struct x86_instruction *at)
{
    uint8_t digit = at->reg % 8;
    switch (at->map << 8 | at->opcode) {
    case 0x00 ... 0x37:
        return at->opcode % 8 < 2;
    case 0x80 ... 0x83:
        return digit != 7;
    case 0xd9:
    case 0xdb:
    case 0xdd:
    case 0xdf:
        return digit % 4 && digit != 5;
    case 0xf6 ... 0xf7:
        return digit == 2 || digit == 3;
    case 0xfe ... 0xff:
        return digit < 2;
    case 0x17e:
    case 0x2f1:
        return !(at->prefixes & (X86_REP | X86_REPNE));
    case 0x1ba:
        return digit > 4;
    case 0x86 ... 0x89:
    case 0x8f:
    case 0xc0 ... 0xc1:
    case 0xc6 ... 0xc7:
    case 0xd0 ... 0xd3:
    case 0x111:
    case 0x113:
    case 0x117:
    case 0x129:
    case 0x12b:
    case 0x17f:
    case 0x190 ... 0x19f:
    case 0x1a4 ... 0x1a5:
    case 0x1ab ... 0x1ad:
    case 0x1b0 ... 0x1b1:
    case 0x1b3:
    case 0x1bb:
    case 0x1c0 ... 0x1c1:
    case 0x1c3:
    case 0x1c7:
    case 0x1d6:
    case 0x1e7:
    case 0x22e ... 0x22f:
    case 0x28e:
    case 0x314 ... 0x317:
    case 0x319:
    case 0x339:
        return true;
    default:
        return false;
    }
}

// A spill is no effect of a call.
static bool writes_memory(const struct x86_instruction *at)
{
    if (has_memory_operand(at))
        return at->base != X86_SP && writes_to_operand(at);
    // mov to a fixed address, movs and stos
    return !at->map && ((at->opcode >= 0xa2 && at->opcode <= 0xa5) || (at->opcode | 1) == 0xab);
}

// Whether it works on several values at once. Copies between registers and xor serve scalars too.
static bool is_vector(const struct x86_instruction *at)
{
    bool is_scalar = at->prefixes & (X86_REP | X86_REPNE);
    switch (at->map << 8 | at->opcode) {
    case 0x110 ... 0x111:
        return !is_scalar && has_memory_operand(at);
    case 0x128 ... 0x129:
    case 0x12b:
    case 0x16f:
    case 0x17f:
    case 0x1e7:
        return has_memory_operand(at);
    case 0x151 ... 0x156:
    case 0x158 ... 0x15a:
    case 0x15c ... 0x15f:
    case 0x1c2:
        return !is_scalar;
    case 0x298 ... 0x29f: // fused multiply-add
    case 0x2a8 ... 0x2af:
    case 0x2b8 ... 0x2bf:
        return at->opcode % 2 == 0;
    case 0x114 ... 0x115:
    case 0x15b:
    case 0x160 ... 0x16d:
    case 0x170 ... 0x176:
    case 0x17c ... 0x17d:
    case 0x1c4 ... 0x1c6:
    case 0x1d0 ... 0x1d5:
    case 0x1d7 ... 0x1e6:
    case 0x1e8 ... 0x1ee:
    case 0x1f1 ... 0x1fe:
    case 0x200 ... 0x297:
    case 0x300 ... 0x309:
    case 0x30c ... 0x363:
        return true;
    default:
        return false;
    }
}

void add_x86_traits(struct reader code, bool is_32_bit, struct instruction *out)
{
    struct x86_instruction at;
    (is_32_bit ? x86_decode_32 : x86_decode)(code, &at);
    out->is_probeable = is_probeable(&at);
    out->writes_memory = writes_memory(&at);
    out->is_vector = is_vector(&at);
    // Also the call by which code learns its own address.
    if (x86_is_call(&at))
        out->kind = INSTRUCTION_CALL;
    if (out->kind != INSTRUCTION_PADDING && (at.is_pc_relative || at.has_no_base))
        out->target = (at.is_pc_relative ? out->address + out->size : 0) + at.displacement;
}
