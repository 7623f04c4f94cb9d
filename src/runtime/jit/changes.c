#include "runtime/jit/changes.h"

#include "sample_record.h"

// No instruction has so many equal bytes.
#define BLANK_SIZE 16
#define STRIDE 64

bool code_is_blank(const uint8_t *bytes, size_t size, size_t position)
{
    uint8_t filler = bytes[position];
    size_t start = position, end = position;
    while (start && position - start < BLANK_SIZE && bytes[start - 1] == filler)
        start--;
    while (end < size && end - position < BLANK_SIZE && bytes[end] == filler)
        end++;
    // Zeros, int3, hlt, or the invalid opcode that Ruby fills with.
    return end - start >= BLANK_SIZE &&
           (!filler || filler == 0xcc || filler == 0xf4 || filler == 0x1e);
}

static uint32_t word_at(const uint8_t *bytes, size_t position)
{
    uint32_t word;
    memcpy(&word, bytes + position, sizeof(word));
    return word;
}

static bool leads_to_code(const struct code_versions *code, const uint8_t *bytes, size_t operand)
{
    uint64_t end = code->address + operand + sizeof(int32_t);
    return address_space_find(code->space, end + (int32_t)word_at(bytes, operand));
}

// These return where the branch ends whose distance has changed at a position, or 0.

// Where instructions begin is not known, but other bytes would hardly lead to code both times.
static size_t pass_x86_branch(const struct code_versions *code, size_t position)
{
    for (size_t operand = position; operand >= 2 && position - operand < sizeof(int32_t);
         operand--) {
        uint8_t opcode = code->old[operand - 1];
        if ((opcode == 0xe8 || opcode == 0xe9 ||
             (opcode >> 4 == 8 && code->old[operand - 2] == 0x0f)) &&
            operand + sizeof(int32_t) <= code->size && leads_to_code(code, code->old, operand) &&
            leads_to_code(code, code->new, operand) &&
            // A frame's size may end in the byte of a call, as in sub $0x1e8,%rsp.
            code->old[operand - 2] != 0xec && code->old[operand - 2] != 0xc4)
            return operand + sizeof(int32_t);
    }
    return 0;
}

static size_t pass_arm64_branch(const struct code_versions *code, size_t position)
{
    const unsigned distance_bits = 26, jump = 0x05, call = 0x25;
    size_t start = position - position % sizeof(uint32_t);
    uint32_t kind = word_at(code->old, start) >> distance_bits;
    return (kind == jump || kind == call) && kind == word_at(code->new, start) >> distance_bits
               ? start + sizeof(uint32_t)
               : 0;
}

enum code_change code_compare(const struct code_versions *code)
{
    enum code_change change = CODE_IS_SAME;
    for (size_t at = 0; at < code->size;) {
        if (at % STRIDE == 0 &&
            !memcmp(code->old + at, code->new + at, MIN(STRIDE, code->size - at))) {
            at += STRIDE;
        } else if (code->old[at] == code->new[at]) {
            at++;
        } else if (code_is_blank(code->old, code->size, at)) {
            change = MAX(change, CODE_HAS_GROWN);
            for (uint8_t filler = code->old[at]; at < code->size && code->old[at] == filler;)
                at++;
        } else {
            at = (code->arch == &arch_arm64 ? pass_arm64_branch : pass_x86_branch)(code, at);
            if (!at)
                return CODE_MAY_DIFFER;
            change = CODE_WAS_PATCHED;
        }
    }
    return change;
}

bool code_resembles(const struct code_versions *code)
{
    static const uint8_t unknown[LEAF_CODE_SIZE];
    if (!memcmp(code->new, code->old, LEAF_CODE_SIZE) ||
        !memcmp(code->new, unknown, LEAF_CODE_SIZE))
        return true;
    // Branches and filler cross the edges, so both versions get the old one's surroundings.
    uint8_t bytes[3 * LEAF_CODE_SIZE];
    struct code_versions wide = *code;
    wide.old -= LEAF_CODE_SIZE;
    wide.address -= LEAF_CODE_SIZE;
    wide.size = sizeof(bytes);
    wide.new = memcpy(bytes, wide.old, sizeof(bytes));
    memcpy(bytes + LEAF_CODE_SIZE, code->new, LEAF_CODE_SIZE);
    if (code_compare(&wide) != CODE_MAY_DIFFER)
        return true;
    wide.new = wide.old;
    wide.old = bytes;
    return code_compare(&wide) != CODE_MAY_DIFFER;
}
