// The effects of x86-64 and i386 instructions.
#include "code/effects.h"
#include "code/x86.h"

struct lifting {
    const struct x86_instruction *at;
    struct effects *out;
    const uint8_t *numbers; // the DWARF number of each register
    int32_t word;
    uint8_t sp;
};

static void push(const struct lifting *lifting, uint8_t reg)
{
    effects_add(lifting->out, MOVE_STORE, reg, lifting->sp, -lifting->word);
    effects_add(lifting->out, MOVE_ADD, lifting->sp, lifting->sp, -lifting->word);
}

static void pop(const struct lifting *lifting, uint8_t reg)
{
    if (reg != NO_REGISTER)
        effects_add(lifting->out, MOVE_LOAD, reg, lifting->sp, 0);
    if (reg != lifting->sp)
        effects_add(lifting->out, MOVE_ADD, lifting->sp, lifting->sp, lifting->word);
}

static void push_or_pop_all(const struct lifting *lifting, bool is_push)
{
    const int32_t size = 8 * lifting->word;
    for (uint8_t i = 0; i < 8; i++) {
        int32_t below = (i + 1) * lifting->word;
        if (i != X86_SP)
            effects_add(lifting->out, is_push ? MOVE_STORE : MOVE_LOAD, i, lifting->sp,
                        is_push ? -below : size - below);
    }
    effects_add(lifting->out, MOVE_ADD, lifting->sp, lifting->sp, is_push ? -size : size);
}

// Returns whether it is one of them.
static bool lift_pushes_and_pops(const struct lifting *lifting)
{
    const struct x86_instruction *at = lifting->at;
    uint8_t rm = lifting->numbers[at->rm], fp = lifting->numbers[X86_BP];
    uint8_t operand = at->mode == X86_DIRECT ? rm : NO_REGISTER;
    switch (at->map << 8 | at->opcode) {
    case 0x50 ... 0x57:
        push(lifting, rm);
        return true;
    case 0x58 ... 0x5f:
        pop(lifting, rm);
        return true;
    case 0x60 ... 0x61:
        push_or_pop_all(lifting, at->opcode == 0x60);
        return true;
    case 0xff:
        if (at->reg % 8 == 6)
            push(lifting, operand);
        return at->reg % 8 == 6;
    case 0x06:
    case 0x0e:
    case 0x16:
    case 0x1e:
    case 0x68:
    case 0x6a:
    case 0x9c:
    case 0x1a0:
    case 0x1a8:
        push(lifting, NO_REGISTER);
        return true;
    case 0x07:
    case 0x17:
    case 0x1f:
    case 0x8f:
    case 0x9d:
    case 0x1a1:
    case 0x1a9:
        pop(lifting, operand);
        return true;
    case 0xc8: // enter
        push(lifting, fp);
        effects_add(lifting->out, MOVE_ADD, fp, lifting->sp, 0);
        effects_add(lifting->out, MOVE_ADD, lifting->sp, fp, -(uint16_t)at->immediate);
        return true;
    case 0xc9: // leave
        effects_add(lifting->out, MOVE_ADD, lifting->sp, fp, 0);
        pop(lifting, fp);
        return true;
    default:
        return false;
    }
}

// For an instruction on whole registers. Returns whether the moves say all that it does.
static bool lift_moves(const struct lifting *lifting, const struct effect_reader *reader)
{
    const struct x86_instruction *at = lifting->at;
    struct effects *out = lifting->out;
    uint8_t reg = lifting->numbers[at->reg], rm = lifting->numbers[at->rm], digit = at->reg % 8;
    bool is_direct = at->mode == X86_DIRECT;
    if (!is_direct && at->base == X86_NO_BASE && at->has_operands)
        return false;
    uint8_t base = is_direct || !at->has_operands ? rm : lifting->numbers[at->base];
    int32_t amount = (int32_t)(digit ? -(uint64_t)at->immediate : (uint64_t)at->immediate);
    if (at->opcode == 0x89 && !is_direct) {
        effects_add(out, MOVE_STORE, reg, base, at->displacement);
    } else if (at->opcode == 0x89) {
        effects_add(out, MOVE_ADD, rm, reg, 0);
    } else if (at->opcode == 0x8b || at->opcode == 0x8d) {
        effects_add(out, at->opcode == 0x8b && !is_direct ? MOVE_LOAD : MOVE_ADD, reg, base,
                    at->displacement);
    } else if (is_direct && (at->opcode & 0xfd) == 0x81 && (digit == 0 || digit == 5)) {
        effects_add(out, MOVE_ADD, rm, rm, amount);
    } else if (is_direct && at->opcode == 0x29 && at->reg == X86_AX && reader->known) {
        effects_add(out, MOVE_ADD, rm, rm, (int32_t)-reader->constants[0]);
    } else if ((is_direct && at->opcode == 0x87) || (at->opcode > 0x90 && at->opcode <= 0x97)) {
        effects_add(out, MOVE_ADD, SCRATCH_REGISTER, reg, 0);
        effects_add(out, MOVE_ADD, reg, rm, 0);
        effects_add(out, MOVE_ADD, rm, SCRATCH_REGISTER, 0);
    } else {
        return false;
    }
    return true;
}

// Older assemblers pad i386 code with `lea 0(%esi),%esi` and `mov %esi,%esi`.
static bool is_padding(const struct x86_instruction *at, bool is_32_bit)
{
    if (at->map)
        return at->map == 1 && at->opcode == 0x1f;
    if (at->opcode == 0x90)
        return at->rm == X86_AX && !(at->prefixes & X86_REP);
    return is_32_bit && ((at->opcode == 0x8d && at->base == at->reg && !at->displacement) ||
                         (at->opcode == 0x89 && at->mode == X86_DIRECT && at->reg == at->rm));
}

static enum flow flow_of(const struct x86_instruction *at, bool is_32_bit)
{
    if (at->is_vex)
        return FLOW_NEXT;
    switch (at->map << 8 | at->opcode) {
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
    case 0x180 ... 0x18f:
        return FLOW_BRANCH;
    case 0xc7: // xbegin
        return at->reg % 8 == 7 ? FLOW_BRANCH : FLOW_NEXT;
    case 0xe8:
        return FLOW_CALL;
    case 0xe9:
    case 0xeb:
        return FLOW_JUMP;
    case 0xc2 ... 0xc3:
        return FLOW_RETURN;
    case 0xcc:
    case 0xf4:
    case 0x10b:
    case 0x1b9:
    case 0x1ff:
        return FLOW_STOP;
    case 0xcd:
    case 0x105:
    case 0x134:
        return FLOW_SYSTEM_CALL;
    case 0xff: {
        static const uint8_t by_digit[] = {
            [2] = FLOW_INDIRECT_CALL, [3] = FLOW_INVALID, [4] = FLOW_INDIRECT_JUMP,
            [5] = FLOW_INVALID,       [7] = FLOW_INVALID,
        };
        return by_digit[at->reg % 8];
    }
    default:
        return is_padding(at, is_32_bit) ? FLOW_PADDING : FLOW_NEXT;
    }
}

static uint64_t target_of(const struct effect_reader *reader, const struct x86_instruction *at,
                          enum flow flow)
{
    const struct program *program = reader->program;
    uint64_t next = reader->address + at->size;
    if (flow == FLOW_BRANCH || flow == FLOW_CALL || flow == FLOW_JUMP)
        return next + at->immediate;
    if (flow != FLOW_INDIRECT_CALL && flow != FLOW_INDIRECT_JUMP)
        return 0;
    if (at->is_pc_relative || program->arch->word_size == 8)
        return at->is_pc_relative ? next + at->displacement : 0;
    // An i386 stub has the address of the offset table in %ebx.
    if (flow == FLOW_INDIRECT_JUMP && at->base == X86_BX && at->mode == 2 && program->offset_table)
        return (uint32_t)(program->offset_table + at->displacement);
    bool is_absolute = at->has_no_base && at->rm == X86_BP && !at->prefixes;
    return is_absolute ? (uint32_t)at->displacement : 0;
}

// Two sequences make a large frame: `mov $SIZE,%eax; call probe; sub %rax,%rsp`, and a loop that
// ends with `cmp %REGISTER,%rsp; jne`.
static void note_for_next(struct effect_reader *reader, const struct lifting *lifting)
{
    const struct x86_instruction *at = lifting->at;
    bool is_plain = !at->map;
    if (x86_is_direct_jump(at) && at->opcode == (is_plain ? 0x75 : 0x85))
        reader->equal = reader->compared;
    bool compares_sp = is_plain && (at->opcode & 0xfd) == 0x39 && at->mode == X86_DIRECT &&
                       (at->reg == X86_SP) != (at->rm == X86_SP);
    reader->compared = compares_sp ? lifting->numbers[at->reg ^ at->rm ^ X86_SP] : NO_REGISTER;
    if (lifting->out->flow != FLOW_CALL) {
        reader->known = is_plain && at->opcode == 0xb8 && at->rm == X86_AX;
        reader->constants[0] = at->immediate;
    }
}

static bool is_pop(struct reader code)
{
    uint8_t byte = reader_u8(&code);
    return (byte == 0x41 ? reader_u8(&code) : byte) >> 3 == 0x58 >> 3;
}

void x86_read_effects(struct effect_reader *reader, struct reader code, struct effects *out)
{
    static const uint8_t numbers_64[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    static const uint8_t numbers_32[X86_REGISTER_COUNT] = {0, 1, 2, 3, 4, 5, 6, 7};
    const struct arch *arch = reader->program->arch;
    bool is_32_bit = arch->word_size == 4;
    struct x86_instruction at;
    if (!(is_32_bit ? x86_decode_32(code, &at) : x86_decode(code, &at))) {
        out->flow = FLOW_INVALID;
        out->size = 1;
        return;
    }
    struct lifting lifting = {.at = &at,
                              .out = out,
                              .numbers = is_32_bit ? numbers_32 : numbers_64,
                              .word = arch->word_size,
                              .sp = arch->sp};
    out->size = at.size;
    out->flow = flow_of(&at, is_32_bit);
    out->target = target_of(reader, &at, out->flow);
    out->popped = out->flow == FLOW_RETURN ? at.immediate : 0;
    bool is_short = at.prefixes & X86_SHORT_OPERANDS && !at.is_wide;
    bool is_whole = !at.map && (is_32_bit ? !is_short : at.is_wide);
    if (out->flow == FLOW_CALL && !at.immediate &&
        is_pop(reader_at(&code, code.position + at.size))) {
        // That is how code learns its own address.
        out->flow = FLOW_NEXT;
        push(&lifting, NO_REGISTER);
    } else if (out->flow == FLOW_NEXT && !at.is_vex && lift_pushes_and_pops(&lifting)) {
        out->clobbered = is_short ? 1U << arch->sp : 0;
    } else if (out->flow != FLOW_PADDING && !(is_whole && lift_moves(&lifting, reader))) {
        for (uint32_t written = x86_written_registers(&at); written; written &= written - 1)
            out->clobbered |= 1U << lifting.numbers[__builtin_ctz(written)];
    }
    note_for_next(reader, &lifting);
}
