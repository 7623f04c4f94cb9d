#include "runtime/hotspot/code_patterns.h"

#include <string.h>

// Moves past an instruction that starts with these bytes and has `operand` more.
static bool skip(struct reader *code, const char *bytes, size_t size, size_t operand)
{
    struct reader at = *code;
    const void *found = reader_bytes(&at, size + operand);
    if (!found || memcmp(found, bytes, size) != 0)
        return false;
    *code = at;
    return true;
}
#define SKIP(code, literal, operand) skip(code, literal, sizeof(literal) - 1, operand)

// `test %eax,(ADDRESS)`
bool is_safepoint_poll(struct reader code)
{
    return (SKIP(&code, "\x85", 0) || SKIP(&code, "\x41\x85", 0)) && reader_u8(&code) < 8;
}

uint64_t call_target_before(struct reader code, uint64_t return_address)
{
    // `movabs $TARGET,%r10` and `call *%r10`
    struct reader at = reader_at(&code, code.size - LONGEST_CALL_SIZE);
    if (SKIP(&at, "\x49\xba", 0)) {
        uint64_t target = reader_u64(&at);
        if (SKIP(&at, "\x41\xff\xd2", 0))
            return target;
    }
    at = reader_at(&code, code.size - 5);
    return SKIP(&at, "\xe8", 0) ? return_address + (int32_t)reader_u32(&at) : 0;
}

// The jump leads to a call and a jump back. Before these, the operand of a move ends with the size.
size_t patch_site_size(struct reader code)
{
    size_t site = code.position;
    if (!SKIP(&code, "\xe9", 0))
        return 0;
    int32_t distance = reader_u32(&code);
    struct reader stub = reader_at(&code, code.position + distance - 5);
    size_t size = SKIP(&stub, "\xb8", 3) ? reader_u8(&stub) : 0;
    if (!SKIP(&stub, "\xe8", 4))
        return 0;
    (void)SKIP(&stub, "\x0f\x1f\x84\x00", 4); // marks a call since version 21
    if (!SKIP(&stub, "\xe9", 0))
        return 0;
    distance = reader_u32(&stub);
    return stub.position + distance == site && !stub.failed ? size : 0;
}

// The instruction has seven bytes. It makes the frame if a store of %rbp follows, and otherwise it
// only touches the stack.
void restore_method_entry(uint8_t *entry, size_t size, uint32_t frame_size)
{
    struct reader code = reader_of(entry, size);
    if (!SKIP(&code, "\xe9", 6))
        return;
    bool makes_frame = SKIP(&code, "\x48\x89\x6c\x24", 1) || SKIP(&code, "\x48\x89\xac\x24", 4);
    uint32_t room = makes_frame ? frame_size - sizeof(uint64_t) : 0;
    const uint8_t subtraction[] = {0x48, 0x81, 0xec, room, room >> 8, room >> 16, room >> 24};
    memcpy(entry, subtraction, sizeof(subtraction));
}
