#include "probe/traits.h"

#define STACK_POINTER 31
#define LOAD_BIT (1U << 22)

struct pattern {
    uint32_t mask, value;
};

static const struct pattern any_return = {0xfffffc1f, 0xd65f0000};
static const struct pattern adr = {0x9f000000, 0x10000000};
static const struct pattern exclusive = {0x3f800000, 0x08000000};
static const struct pattern casp = {0xbfa07c00, 0x08207c00};

// In each table, the first row that fits counts.
struct trait {
    struct pattern pattern;
    bool applies;
};

// The kernel can neither step nor emulate these.
static const struct trait refused[] = {
    {{0xff000010, 0x54000010}, true},  // bc.cond
    {{0xfe000800, 0xd6000800}, true},  // jumps, calls and returns that authenticate a pointer
    {{0xffffffff, 0xd503201f}, false}, // nop
    {{0xfffff01f, 0xd503301f}, false}, // barriers
    {{0xffd80000, 0xd5080000}, false}, // dc, ic
    {{0xfe000000, 0xd4000000}, true},  // svc, mrs, msr, hints
    {{0x3f800000, 0x08000000}, true},  // exclusive loads and stores
    {{0x3b000000, 0x18000000}, true},  // loads of literals
    {{0x3b200c00, 0x19000400}, true},  // cpy, set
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

void add_arm64_traits(uint32_t word, struct instruction *out)
{
    out->is_probeable = !has_trait(refused, ARRAY_SIZE(refused), word);
    if (fits(any_return, word))
        out->kind = INSTRUCTION_RETURN;
    if (fits(exclusive, word) && !fits(casp, word)) {
        out->loads_exclusive = word & LOAD_BIT;
        out->stores_exclusive = !out->loads_exclusive;
    }
    // A spill is no effect of a call.
    out->writes_memory =
        has_trait(stores, ARRAY_SIZE(stores), word) && (word >> 5 & 31) != STACK_POINTER;
    out->is_vector = has_trait(vectors, ARRAY_SIZE(vectors), word);
    if (fits(adr, word))
        out->target = out->address + 4 * (int64_t)((int32_t)(word << 8) >> 13) + (word >> 29 & 3);
}
