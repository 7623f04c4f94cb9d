// The effects of arm64 instructions. They are four bytes each and fall into classes by a few bits,
// so extensions that are newer than this file are read rightly too.
#include "code/effects.h"

#define INSTRUCTION_SIZE 4
#define WORD 8
// In most fields, this number stands for zero and not for the stack pointer.
#define SP 31
#define PAGE_BITS 12

static uint32_t field(uint32_t word, int lowest, int width)
{
    return word >> lowest & ((1U << width) - 1);
}

static int32_t signed_field(uint32_t word, int lowest, int width)
{
    return (int32_t)(word << (32 - lowest - width)) >> (32 - width);
}

static uint32_t bit_unless_zero(uint32_t reg)
{
    return reg == SP ? 0 : 1U << reg;
}

// The first row that fits counts.
static const struct control {
    uint32_t mask, value;
    enum flow flow;
    uint8_t distance_shift, distance_bits; // of a direct target
} controls[] = {
    {0xfc000000, 0x14000000, FLOW_JUMP, 0, 26},         // b
    {0xfc000000, 0x94000000, FLOW_CALL, 0, 26},         // bl
    {0xff000000, 0x54000000, FLOW_BRANCH, 5, 19},       // b.cond, bc.cond
    {0x7e000000, 0x34000000, FLOW_BRANCH, 5, 19},       // cbz, cbnz
    {0x7e000000, 0x36000000, FLOW_BRANCH, 5, 14},       // tbz, tbnz
    {0xfefff000, 0xd61f0000, FLOW_INDIRECT_JUMP, 0, 0}, // br, braa
    {0xfefff000, 0xd63f0000, FLOW_INDIRECT_CALL, 0, 0}, // blr, blraa
    {0xffffffff, 0xd65f03c0, FLOW_RETURN, 0, 0},        // ret
    {0xfffffbff, 0xd65f0bff, FLOW_RETURN, 0, 0},        // retaa, retab
    {0xfffffc1f, 0xd65f0000, FLOW_INDIRECT_JUMP, 0, 0}, // ret through another register
    {0xffe0001f, 0xd4000001, FLOW_SYSTEM_CALL, 0, 0},   // svc
    {0xff000000, 0xd4000000, FLOW_STOP, 0, 0},          // brk, hlt
    {0xfffff000, 0xd69f0000, FLOW_STOP, 0, 0},          // eret
    {0xffffffff, 0xd503201f, FLOW_PADDING, 0, 0},       // nop
    {0xff000000, 0xd5000000, FLOW_NEXT, 0, 0},          // hints, barriers, mrs, msr
    {0, 0, FLOW_INVALID, 0, 0},
};

static void read_control(struct effect_reader *reader, uint32_t word, struct effects *out)
{
    const struct control *row = controls;
    while ((word & row->mask) != row->value)
        row++;
    out->flow = row->flow;
    if (row->distance_bits)
        out->target =
            reader->address +
            (int64_t)INSTRUCTION_SIZE * signed_field(word, row->distance_shift, row->distance_bits);
    else if ((row->flow == FLOW_INDIRECT_JUMP || row->flow == FLOW_INDIRECT_CALL) &&
             field(word, 5, 5) == reader->loaded)
        out->target = reader->loaded_from;
    if ((word & 0xff00001f) == 0x54000001) // b.ne
        reader->equal = reader->compared;
    if ((word & 0xfff00000) == 0xd5300000) // mrs
        out->clobbered = bit_unless_zero(field(word, 0, 5));
    if (row->flow == FLOW_SYSTEM_CALL)
        out->clobbered = 1;
    if (flow_is_call(row->flow))
        reader->known = 0;
}

// A load or store of one or two registers, at a base plus a constant.
struct access {
    int32_t offset;
    bool is_pair, is_load, is_word, is_post_indexed, writes_back;
};

static bool decode_access(uint32_t word, bool is_vector, struct access *access)
{
    uint32_t size = field(word, 30, 2);
    if ((word & 0x3a000000) == 0x28000000) { // ldp, stp
        uint32_t mode = field(word, 23, 2), scale = 2 + (is_vector ? size : size / 2);
        *access = (struct access){.offset = signed_field(word, 15, 7) * (1 << scale),
                                  .is_pair = true,
                                  .is_load = field(word, 22, 1),
                                  .is_word = size == 2,
                                  .is_post_indexed = mode == 1,
                                  .writes_back = mode & 1};
        return true;
    }
    *access = (struct access){.is_load = field(word, 22, 2), .is_word = size == 3};
    if (access->is_word && field(word, 23, 1)) // prfm, and loads that authenticate
        return false;
    if ((word & 0x3b000000) == 0x39000000) { // ldr, str with a scaled offset
        access->offset = field(word, 10, 12) << size;
        return true;
    }
    access->offset = signed_field(word, 12, 9);
    access->is_post_indexed = field(word, 10, 2) == 1;
    access->writes_back = field(word, 10, 1);
    return (word & 0x3b200000) == 0x38000000;
}

static uint32_t written_by_other_access(uint32_t word, bool is_vector)
{
    uint32_t moved = bit_unless_zero(field(word, 0, 5));
    if (is_vector) // ld1, st1 and the like may be post-indexed
        return (word & 0xbe800000) == 0x0c800000 ? 1U << field(word, 5, 5) : 0;
    if ((word & 0x3f000000) == 0x08000000) // exclusive and ordered ones
        return bit_unless_zero(field(word, 16, 5)) |
               (field(word, 22, 1) ? moved | bit_unless_zero(field(word, 10, 5)) : 0);
    bool is_indexed_store = (word & 0x3be00c00) == 0x38200800;
    bool is_prefetch = (word & 0xfec00000) == 0xf8800000 || word >> 24 == 0xd8;
    return is_indexed_store || is_prefetch ? 0 : moved;
}

static void read_access(struct effect_reader *reader, uint32_t word, struct effects *out)
{
    const uint32_t moved[] = {field(word, 0, 5), field(word, 10, 5)}, base = field(word, 5, 5);
    bool is_vector = field(word, 26, 1);
    struct access access;
    if (!decode_access(word, is_vector, &access)) {
        out->clobbered = written_by_other_access(word, is_vector);
        return;
    }
    int32_t offset = access.is_post_indexed ? 0 : access.offset;
    for (int turn = 0; !is_vector && turn <= access.is_pair; turn++) {
        // The base goes last.
        int i = access.is_pair && moved[0] == base ? 1 - turn : turn;
        if (access.is_word && moved[i] != SP)
            effects_add(out, access.is_load ? MOVE_LOAD : MOVE_STORE, moved[i], base,
                        offset + i * WORD);
        else if (access.is_load)
            out->clobbered |= bit_unless_zero(moved[i]);
    }
    if (access.writes_back)
        effects_add(out, MOVE_ADD, base, base, access.offset);
    if (access.is_load && access.is_word && !is_vector && reader->known >> base & 1) {
        reader->loaded = moved[0];
        reader->loaded_from = reader->constants[base] + offset;
    }
}

static uint32_t written_by_arithmetic(uint32_t word)
{
    uint32_t target = field(word, 0, 5), conversion = field(word, 16, 3);
    if ((word & 0x3fe00000) == 0x0b200000 ||                              // add with an extension
        (word & 0x3f000000) == 0x11000000 ||                              // add with a constant
        ((word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3) || // and with a constant
        (word & 0xffa0f800) == 0x04205000)                                // addvl, addpl
        return 1U << target;
    if ((word & 0x1fe00000) == 0x1a400000) // ccmp
        return 0;
    if ((word & 0x5f20fc00) == 0x1e200000) // between floating point and integer
        return conversion != 2 && conversion != 3 && conversion != 7 ? bit_unless_zero(target) : 0;
    bool writes = (word & 0x1c000000) == 0x10000000 || // with a constant
                  (word & 0x0e000000) == 0x0a000000 || // with registers
                  (word & 0xbfe0ec00) == 0x0e002c00 || // smov, umov
                  (word & 0xff20e000) == 0x0420e000;   // cntb, incb
    return writes ? bit_unless_zero(target) : 0;
}

// Returns whether it sets its target to a constant.
static bool read_constant(const struct effect_reader *reader, uint32_t word, uint64_t *value)
{
    uint32_t target = field(word, 0, 5), shift = 16 * field(word, 21, 2);
    uint64_t part = (uint64_t)field(word, 5, 16) << shift;
    if ((word & 0x7f800000) == 0x52800000) // movz
        *value = part;
    else if ((word & 0xff800000) == 0x92800000) // movn
        *value = ~part;
    else if ((word & 0x7f800000) == 0x72800000 && reader->known >> target & 1) // movk
        *value = (reader->constants[target] & ~(0xffffULL << shift)) | part;
    else if ((word & 0x9f000000) == 0x90000000) // adrp
        *value = ((reader->address >> PAGE_BITS) + 4 * (int64_t)signed_field(word, 5, 19) +
                  field(word, 29, 2))
                 << PAGE_BITS;
    else
        return false;
    return target != SP;
}

static void read_arithmetic(const struct effect_reader *reader, uint32_t word, struct effects *out)
{
    uint32_t target = field(word, 0, 5), base = field(word, 5, 5), other = field(word, 16, 5);
    int32_t sign = field(word, 30, 1) ? -1 : 1;
    bool is_small_constant =
        reader->known >> other & 1 && reader->constants[other] + INT32_MAX < UINT32_MAX;
    if ((word & 0xbf800000) == 0x91000000) // add, sub with a constant; mov with sp
        effects_add(out, MOVE_ADD, target, base,
                    sign * (int32_t)(field(word, 10, 12) << 12 * field(word, 22, 1)));
    else if ((word & 0xffe0ffe0) == 0xaa0003e0 && target != SP && other != SP) // mov
        effects_add(out, MOVE_ADD, target, other, 0);
    else if ((word & 0xbfe0fc00) == 0x8b206000 && is_small_constant) // add, sub with sp
        effects_add(out, MOVE_ADD, target, base, sign * (int32_t)reader->constants[other]);
    else
        out->clobbered = written_by_arithmetic(word);
}

void arm64_read_effects(struct effect_reader *reader, struct reader code, struct effects *out)
{
    uint32_t word = reader_u32(&code);
    uint64_t constant = 0;
    bool is_constant = read_constant(reader, word, &constant);
    out->size = INSTRUCTION_SIZE;
    if (!field(word, 25, 4) || field(word, 25, 4) == 1 || field(word, 25, 4) == 3)
        out->flow = code.failed || word >> 16 ? FLOW_INVALID : FLOW_STOP; // udf
    else if ((word & 0x1c000000) == 0x14000000)
        read_control(reader, word, out);
    else if ((word & 0x0a000000) == 0x08000000)
        read_access(reader, word, out);
    else
        read_arithmetic(reader, word, out);
    if (word >> 31 && !field(word, 25, 4)) // the matrix extension
        out->flow = FLOW_NEXT;

    uint32_t written = out->clobbered;
    for (size_t i = 0; i < out->move_count; i++)
        written |= out->moves[i].kind == MOVE_STORE ? 0 : 1U << out->moves[i].reg;
    if (reader->loaded != NO_REGISTER && written >> reader->loaded & 1 &&
        !(reader->known >> field(word, 5, 5) & 1))
        reader->loaded = NO_REGISTER;
    reader->known = (reader->known & ~written) | (uint32_t)is_constant << field(word, 0, 5);
    if (is_constant)
        reader->constants[field(word, 0, 5)] = constant;
    bool compares_sp = (word & 0xffe0ffff) == 0xeb2063ff;
    reader->compared = compares_sp ? field(word, 16, 5) : NO_REGISTER;
}
