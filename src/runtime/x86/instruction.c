#include "runtime/x86/instruction.h"

#define REX_W 8
#define REX_R 4
#define REX_X 2
#define REX_B 1

// What follows each opcode, sixteen to a row:
//   .  nothing      m  ModRM       !  not known        p  it is a prefix
//   b  a byte       w  two bytes   z  two or four      v  two, four or eight     q  eight
//   B  ModRM and b  Z  ModRM and z t  as B or Z for a test, else as m
static const char one_byte[] = "mmmmbz!!mmmmbz!!"
                               "mmmmbz!!mmmmbz!!"
                               "mmmmbzp!mmmmbzp!"
                               "mmmmbzp!mmmmbzp!"
                               "!!!!!!!!!!!!!!!!"
                               "................"
                               "!!!mppp!zZbB!!!!"
                               "bbbbbbbbbbbbbbbb"
                               "BZ!Bmmmmmmmmmmmm"
                               "..........!....."
                               "qqqq....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "BBw.!!BZ!.!!.!!!"
                               "mmmm!!!!mmmmmmmm"
                               "!!!!!!!!zz!b!!!!"
                               "p!pp..tt..!!..mm";
static const char two_byte[] = "!!!!!.!!!!!.!m!!"
                               "mmmmmmmmmmmmmmmm"
                               "!!!!!!!!mmmmmmmm"
                               "!.!!!!!!!!!!!!!!"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "BBBBmmm.mmmmmmmm"
                               "zzzzzzzzzzzzzzzz"
                               "mmmmmmmmmmmmmmmm"
                               "!!.mBm!!!!!mBmmm"
                               "mm!m!!mmm!Bmmmmm"
                               "mmBmBBBm........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmm!";

static void read_operands(struct reader *code, uint8_t rex, struct x86_instruction *out)
{
    uint8_t modrm = reader_u8(code), base = modrm & 7;
    out->has_operands = true;
    out->mode = modrm >> 6;
    out->reg = (modrm >> 3 & 7) | (rex & REX_R ? 8 : 0);
    out->rm = base | (rex & REX_B ? 8 : 0);
    if (out->mode == X86_DIRECT)
        return;
    bool has_index = false;
    if (base == X86_SP) {
        uint8_t sib = reader_u8(code);
        base = sib & 7;
        has_index = (sib >> 3 & 7) != X86_SP || rex & REX_X;
    }
    bool has_base = out->mode || base != X86_BP;
    if (out->mode == 1)
        out->displacement = (int32_t)(reader_u8(code) ^ 0x80) - 0x80;
    else if (out->mode || !has_base)
        out->displacement = (int32_t)reader_u32(code);
    if (has_base && !has_index)
        out->base = base | (rex & REX_B ? 8 : 0);
}

// VEX and EVEX hold REX's bits and a register, all inverted. Returns those bits.
static uint8_t read_vector_prefix(struct reader *code, uint8_t kind, struct x86_instruction *out)
{
    uint8_t first = reader_u8(code), second = kind == 0xc5 ? first : reader_u8(code);
    if (kind == 0x62)
        reader_u8(code);
    out->map = kind == 0xc5 ? 1 : first & 7;
    out->third = ~second >> 3 & 15;
    code->failed |= !out->map;
    return ~first >> 5 & (kind == 0xc5 ? REX_R : REX_R | REX_X | REX_B);
}

// Goes on from the first byte after the prefixes.
static void read_opcode(struct reader *code, uint8_t byte, uint8_t *rex,
                        struct x86_instruction *out)
{
    if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
        *rex = read_vector_prefix(code, byte, out);
        byte = reader_u8(code);
    } else if (byte == 0x0f) {
        byte = reader_u8(code);
        out->map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
        if (out->map > 1)
            byte = reader_u8(code);
    }
    out->opcode = byte;
}

static size_t immediate_size(char form, bool is_short, uint8_t rex)
{
    size_t usual = is_short && !(rex & REX_W) ? 2 : 4;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'z':
    case 'Z':
        return usual;
    case 'v':
        return rex & REX_W ? 8 : usual;
    case 'q':
        return 8;
    default:
        return 0;
    }
}

bool x86_decode(struct reader code, struct x86_instruction *out)
{
    size_t start = code.position;
    bool is_short = false;
    uint8_t byte, rex = 0;
    *out = (struct x86_instruction){.base = X86_NO_BASE};
    while (one_byte[byte = reader_u8(&code)] == 'p')
        is_short |= byte == 0x66;
    if (byte >> 4 == 4) {
        rex = byte;
        byte = reader_u8(&code);
    }
    read_opcode(&code, byte, &rex, out);
    out->is_wide = rex & REX_W;
    const char forms[] = {
        one_byte[out->opcode], two_byte[out->opcode], 'm', 'B', '!', 'm', 'm', '!'};
    char form = forms[MIN(out->map, sizeof(forms) - 1)];
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
        read_operands(&code, rex, out);
    else
        out->rm = (out->opcode & 7) | (rex & REX_B ? 8 : 0);
    if (form == 't' && out->reg % 8 < 2)
        form = out->opcode & 1 ? 'Z' : 'B';
    size_t size = immediate_size(form, is_short, rex);
    if (size) {
        unsigned unused = 64 - 8 * size;
        out->immediate = (int64_t)(reader_uint(&code, size) << unused) >> unused;
    }
    out->size = code.position - start;
    return !code.failed && form != '!' && form != 'p' &&
           code.position - start <= MAX_INSTRUCTION_SIZE;
}
