#include "probe/x86_encoding.h"

#include <string.h>

#define MAX_INSTRUCTION_SIZE 15
#define VZEROUPPER 0x77

// The opcode maps, by their numbers in a VEX or EVEX prefix.
enum {
    MAP_ONE_BYTE,
    MAP_0F,
    MAP_0F38,
    MAP_0F3A,
    MAP_HALF_FLOATS = 5,
    MAP_MORE_HALF_FLOATS
};

struct opcode {
    uint8_t map, byte;
    bool has_short_operands, has_short_addresses, has_rex_w, is_vector;
};

static struct opcode read_opcode(struct reader *code, bool is_64_bit)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
                                       0x66, 0x67, 0xf0, 0xf2, 0xf3};
    struct opcode opcode = {0};
    uint8_t byte = reader_u8(code);
    for (; memchr(prefixes, byte, sizeof(prefixes)) || (is_64_bit && byte >> 4 == 4);
         byte = reader_u8(code)) {
        opcode.has_short_operands |= byte == 0x66;
        opcode.has_short_addresses |= byte == 0x67 && !is_64_bit;
        opcode.has_rex_w = byte >> 3 == 0x48 >> 3;
    }
    struct reader ahead = *code;
    uint8_t next = reader_u8(&ahead);
    // In 32-bit code the same bytes begin les, lds and bound, which take no register operand.
    opcode.is_vector =
        (byte == 0xc4 || byte == 0xc5 || byte == 0x62) && (is_64_bit || next >= 0xc0);
    if (opcode.is_vector) {
        opcode.map = byte == 0xc5 ? MAP_0F : next & (byte == 0xc4 ? 0x1f : 7);
        reader_bytes(code, byte == 0xc5 ? 1 : byte == 0xc4 ? 2 : 3);
    } else if (byte == 0x0f) {
        opcode.map = next == 0x38 ? MAP_0F38 : next == 0x3a ? MAP_0F3A : MAP_0F;
        reader_bytes(code, opcode.map != MAP_0F);
    }
    opcode.byte = opcode.is_vector || opcode.map ? reader_u8(code) : byte;
    return opcode;
}

// A ModRM byte with its index and displacement.
static void skip_operand(struct reader *code)
{
    uint8_t modrm = reader_u8(code), mode = modrm >> 6;
    uint8_t base = (mode != 3 && (modrm & 7) == 4 ? reader_u8(code) : modrm) & 7;
    reader_bytes(code, mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

static bool is_trap(struct opcode opcode)
{
    return opcode.map == MAP_0F && !opcode.is_vector &&
           (opcode.byte == 0xb9 || opcode.byte == 0xff);
}

// These groups are where new instructions are added.
static bool is_regular(struct opcode opcode)
{
    if (opcode.map == MAP_0F && !opcode.is_vector)
        return opcode.byte == 0x01 || opcode.byte == 0x0d || opcode.byte == 0xae ||
               opcode.byte == 0xc7 || opcode.byte >> 3 == 0x18 >> 3 || is_trap(opcode);
    return (opcode.map >= MAP_0F && opcode.map <= MAP_0F3A) || opcode.map == MAP_HALF_FLOATS ||
           opcode.map == MAP_MORE_HALF_FLOATS;
}

static bool has_immediate(struct opcode opcode)
{
    static const uint8_t in_0f[] = {0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6};
    return opcode.map == MAP_0F3A ||
           (opcode.map == MAP_0F && memchr(in_0f, opcode.byte, sizeof(in_0f)));
}

static bool is_ambiguous(struct opcode opcode)
{
    if (!opcode.has_short_operands || opcode.is_vector)
        return false;
    if (opcode.map == MAP_0F)
        return opcode.byte >> 4 == 8;
    // The call of __tls_get_addr is padded with prefixes, and REX.W overrides them.
    return opcode.map == MAP_ONE_BYTE && (opcode.byte == 0xe9 || opcode.byte == 0xc2 ||
                                          (opcode.byte == 0xe8 && !opcode.has_rex_w));
}

struct x86_encoding x86_encoding_of(struct reader code, bool is_64_bit)
{
    struct reader bytes = reader_slice(&code, MIN(reader_left(&code), MAX_INSTRUCTION_SIZE));
    struct opcode opcode = read_opcode(&bytes, is_64_bit);
    struct x86_encoding encoding = {
        .is_trap = is_trap(opcode),
        .is_vector = opcode.is_vector,
        .is_ambiguous = is_ambiguous(opcode),
    };
    if (!is_regular(opcode) || opcode.has_short_addresses)
        return encoding;
    if (opcode.map != MAP_0F || opcode.byte != VZEROUPPER)
        skip_operand(&bytes);
    reader_bytes(&bytes, has_immediate(opcode));
    encoding.size = bytes.failed ? 0 : bytes.position;
    return encoding;
}
