#include "probe/decoder_arm64.h"

#define STACK_POINTER 31
#define LOAD_BIT (1U << 22)

struct pattern {
    uint32_t mask, value;
};

static const struct pattern branch_or_system = {0x1c000000, 0x14000000};
static const struct pattern adr = {0x9f000000, 0x10000000};
static const struct pattern udf = {0xffff0000, 0x00000000};
static const struct pattern exclusive = {0x3f800000, 0x08000000};
static const struct pattern casp = {0xbfa07c00, 0x08207c00};
static const struct pattern literal_load = {0x3b000000, 0x18000000};
static const struct pattern copy_or_set = {0x3b200c00, 0x19000400};

// In each table, the first row that fits counts.
static const struct control {
    struct pattern pattern;
    enum instruction_kind kind;
    bool is_probeable;
    uint8_t distance_shift, distance_bits; // of a direct target
} controls[] = {
    {{0xfc000000, 0x14000000}, INSTRUCTION_JUMP, true, 0, 26},         // b
    {{0xfc000000, 0x94000000}, INSTRUCTION_CALL, true, 0, 26},         // bl
    {{0xff000010, 0x54000000}, INSTRUCTION_BRANCH, true, 5, 19},       // b.cond
    {{0xff000010, 0x54000010}, INSTRUCTION_BRANCH, false, 5, 19},      // bc.cond
    {{0x7e000000, 0x34000000}, INSTRUCTION_BRANCH, true, 5, 19},       // cbz, cbnz
    {{0x7e000000, 0x36000000}, INSTRUCTION_BRANCH, true, 5, 14},       // tbz, tbnz
    {{0xfffffc1f, 0xd61f0000}, INSTRUCTION_INDIRECT_JUMP, true, 0, 0}, // br
    {{0xfffffc1f, 0xd63f0000}, INSTRUCTION_CALL, true, 0, 0},          // blr
    {{0xfffffc1f, 0xd65f0000}, INSTRUCTION_RETURN, true, 0, 0},        // ret
    // The kernel cannot emulate those that authenticate a pointer.
    {{0xfefff800, 0xd61f0800}, INSTRUCTION_INDIRECT_JUMP, false, 0, 0}, // braa
    {{0xfefff800, 0xd63f0800}, INSTRUCTION_CALL, false, 0, 0},          // blraa
    {{0xfffffbff, 0xd65f0bff}, INSTRUCTION_RETURN, false, 0, 0},        // retaa, retab
    {{0xfffff000, 0xd69f0000}, INSTRUCTION_STOP, false, 0, 0},          // eret
    {{0xffe0001f, 0xd4200000}, INSTRUCTION_STOP, false, 0, 0},          // brk
    {{0xffe0001f, 0xd4400000}, INSTRUCTION_STOP, false, 0, 0},          // hlt
    {{0xffffffff, 0xd503201f}, INSTRUCTION_PADDING, true, 0, 0},        // nop
    {{0xfffff01f, 0xd503301f}, INSTRUCTION_PLAIN, true, 0, 0},          // barriers
    {{0xffd80000, 0xd5080000}, INSTRUCTION_PLAIN, true, 0, 0},          // dc, ic
    {{0xfe000000, 0xd4000000}, INSTRUCTION_PLAIN, false, 0, 0},         // svc, mrs, msr, hints
};

struct trait {
    struct pattern pattern;
    bool applies;
};

static const struct trait stores[] = {
    {{0x3ffffc00, 0x38bfc000}, false}, // ldapr
    {{0x3f200c00, 0x38200000}, true},  // ldadd, swp and the other atomics
    {{0x3f200400, 0x38200400}, false}, // ldraa
    {{0x3ec00000, 0x38000000}, true},  // str
    {{0x3e400000, 0x3c000000}, true},  // str of a vector register
    {{0x1a400000, 0x08000000}, true},  // stp, stlr, stxr, st1
    {{0x3f207c00, 0x08207c00}, true},  // cas
    {{0x3fe00c00, 0x19000000}, true},  // stlur
    {{0x3b200c00, 0x19000400}, true},  // cpy, set
    {{0xfe000000, 0xe4000000}, true},  // SVE
};

static const struct trait vectors[] = {
    {{0x9ff80400, 0x0f000400}, false}, // movi, which also clears scalars
    {{0x9e000000, 0x0e000000}, true},  // Advanced SIMD
    {{0xbe000000, 0x0c000000}, true},  // ld1, st1
    {{0xfe800000, 0x3c800000}, true},  // ldr and str of 16 bytes
    {{0xfe000000, 0xac000000}, true},  // ldp and stp of twice as many
    {{0x1e000000, 0x04000000}, true},  // SVE
};

static bool fits(struct pattern pattern, uint32_t word)
{
    return (word & pattern.mask) == pattern.value;
}

static bool has_trait(const struct trait *rows, size_t count, uint32_t word)
{
    for (size_t i = 0; i < count; i++) {
        if (fits(rows[i].pattern, word))
            return rows[i].applies;
    }
    return false;
}

static int64_t signed_field(uint32_t word, unsigned shift, unsigned bits)
{
    return (int32_t)(word << (32 - shift - bits)) >> (32 - bits);
}

static bool describe_control(uint32_t word, struct instruction *out)
{
    for (const struct control *row = controls; row < controls + ARRAY_SIZE(controls); row++) {
        if (!fits(row->pattern, word))
            continue;
        out->kind = row->kind;
        out->is_probeable = row->is_probeable;
        if (row->distance_bits)
            out->target =
                out->address + 4 * signed_field(word, row->distance_shift, row->distance_bits);
        return true;
    }
    return false;
}

bool decoder_read_arm64(struct reader code, struct instruction *out)
{
    uint32_t word = reader_u32(&code);
    out->size = sizeof(word);
    if (code.failed)
        return false;
    if (fits(branch_or_system, word))
        return describe_control(word, out);

    out->kind = fits(udf, word) ? INSTRUCTION_STOP : INSTRUCTION_PLAIN;
    out->is_probeable = !fits(udf, word) && !fits(exclusive, word) && !fits(literal_load, word) &&
                        !fits(copy_or_set, word);
    if (fits(exclusive, word) && !fits(casp, word)) {
        out->loads_exclusive = word & LOAD_BIT;
        out->stores_exclusive = !out->loads_exclusive;
    }
    // A spill is no effect of a call.
    out->writes_memory =
        has_trait(stores, ARRAY_SIZE(stores), word) && (word >> 5 & 31) != STACK_POINTER;
    out->is_vector = has_trait(vectors, ARRAY_SIZE(vectors), word);
    if (fits(adr, word))
        out->target = out->address + 4 * signed_field(word, 5, 19) + (word >> 29 & 3);
    return true;
}
