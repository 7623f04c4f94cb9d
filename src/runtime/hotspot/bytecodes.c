#include "runtime/hotspot/bytecodes.h"

enum opcode {
    INCREMENT = 132,
    TABLE_SWITCH = 170,
    LOOKUP_SWITCH = 171,
    INVOKE_VIRTUAL = 182,
    INVOKE_SPECIAL = 183,
    INVOKE_STATIC = 184,
    INVOKE_INTERFACE = 185,
    INVOKE_DYNAMIC = 186,
    WIDE = 196,
    BREAKPOINT = 202,
    // HotSpot's own.
    INVOKE_FINAL = 227,
    LINEAR_SWITCH = 228,
    BINARY_SWITCH = 229,
    INVOKE_HANDLE = 233,
};

// The bytes that follow each opcode, twenty to a line. Where HotSpot has fused two bytecodes, the
// second is still in place.
static const char operand_sizes[] = "00000000000000001212"
                                    "21111100000000000000"
                                    "00000000000000111110"
                                    "00000000000000000000"
                                    "00000000000000000000"
                                    "00000000000000000000"
                                    "00000000000020000000"
                                    "00000000000002222222"
                                    "22222222210000000022"
                                    "22222442120022000322"
                                    "44022222222222222222"
                                    "000011120012022201";

static uint32_t big_endian_u32(struct reader *code)
{
    return __builtin_bswap32(reader_u32(code));
}

static void skip_switch(struct reader *code, bool is_table)
{
    reader_bytes(code, -code->position % 4 + sizeof(uint32_t));
    uint32_t first = big_endian_u32(code);
    uint64_t words = is_table ? big_endian_u32(code) - first + 1ULL : 2ULL * first;
    reader_bytes(code, words * sizeof(uint32_t));
}

static enum call_kind kind_of(uint8_t opcode)
{
    switch (opcode) {
    case INVOKE_STATIC:
        return CALL_STATIC;
    case INVOKE_SPECIAL:
        return CALL_SPECIAL;
    case INVOKE_VIRTUAL:
    case INVOKE_INTERFACE:
    case INVOKE_FINAL:
        return CALL_VIRTUAL;
    case INVOKE_DYNAMIC:
    case INVOKE_HANDLE:
        return CALL_OPAQUE;
    default:
        return CALL_NONE;
    }
}

struct bytecode_call bytecodes_next_call(struct reader *code)
{
    struct bytecode_call call = {0};
    while (call.kind == CALL_NONE && reader_left(code)) {
        call.position = code->position;
        uint8_t opcode = reader_u8(code);
        struct reader operands = *code;
        call.kind = kind_of(opcode);
        call.entry = reader_u16(&operands);
        if (opcode == BREAKPOINT || opcode >= strlen(operand_sizes)) {
            call.kind = CALL_OPAQUE;
            reader_bytes(code, reader_left(code));
        } else if (opcode == TABLE_SWITCH || opcode == LOOKUP_SWITCH || opcode == LINEAR_SWITCH ||
                   opcode == BINARY_SWITCH) {
            skip_switch(code, opcode == TABLE_SWITCH);
        } else if (opcode == WIDE) {
            reader_bytes(code, reader_u8(code) == INCREMENT ? 4 : 2);
        } else {
            reader_bytes(code, operand_sizes[opcode] - '0');
        }
    }
    return call;
}
