#include "code/calls.h"

#include "code/effects.h"
#include "code/x86.h"

#define X86_CALL 0xe8
#define X86_CALL_SIZE 5
#define X86_INDIRECT 0xff
// Without its prefixes.
#define X86_MAX_INDIRECT_SIZE 7

static bool x86_follows_direct(const struct reader *code)
{
    return code->position >= X86_CALL_SIZE &&
           code->data[code->position - X86_CALL_SIZE] == X86_CALL;
}

static bool x86_follows_indirect(const struct reader *code)
{
    // This runs for every row of CFI, and most have no such byte before their end.
    const uint64_t ones = 0x0101010101010101;
    uint64_t before;
    if (code->position >= sizeof(before)) {
        memcpy(&before, code->data + code->position - sizeof(before), sizeof(before));
        if (!((~before - ones) & before & ones << 7))
            return false;
    }
    for (size_t size = 2; size <= MIN(code->position, X86_MAX_INDIRECT_SIZE); size++) {
        const uint8_t *bytes = code->data + code->position - size;
        struct x86_instruction at;
        // Its length is the same on i386.
        if (bytes[0] == X86_INDIRECT && (bytes[1] >> 3 & 7) == 2 &&
            x86_decode(reader_of(bytes, size), &at) && at.size == size)
            return true;
    }
    return false;
}

static enum flow arm64_flow_before(const struct reader *code, int64_t *distance)
{
    const struct program program = {.arch = &arch_arm64, .bytes = *code};
    const size_t size = arch_arm64.instruction_alignment;
    if (code->position < size || code->position % size)
        return FLOW_INVALID;
    struct effect_reader reader;
    struct effects at;
    effect_reader_start(&reader, &program, code->position - size);
    effect_reader_next(&reader, &at);
    *distance = (int64_t)(at.target - code->position);
    return at.flow;
}

bool call_ends_here(const struct arch *arch, const struct reader *code)
{
    if (code->failed)
        return false;
    if (arch == &arch_arm64)
        return flow_is_call(arm64_flow_before(code, &(int64_t){0}));
    return x86_follows_direct(code) || x86_follows_indirect(code);
}

bool direct_call_ends_here(const struct arch *arch, const struct reader *code, int64_t *distance)
{
    if (code->failed)
        return false;
    if (arch == &arch_arm64)
        return arm64_flow_before(code, distance) == FLOW_CALL;
    if (!x86_follows_direct(code) || x86_follows_indirect(code))
        return false;
    struct reader operand = reader_at(code, code->position - sizeof(int32_t));
    *distance = (int32_t)reader_u32(&operand);
    return true;
}
