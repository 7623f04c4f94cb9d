#include "runtime/v8/instruction.h"

#define REX_W 8
#define REX_R 4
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
                               "p!pp!.tt..!!..mm";
static const char two_byte[] = "!!!!!.!!!!!.!m!!"
                               "mmmmmmmmmmmmmmmm"
                               "!!!!!!!!mmmmmmmm"
                               "!.!!!!!!!!!!!!!!"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "BBBBmmm.!!!!mmmm"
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
    if (out->mode != 3 && base == 4)
        base = reader_u8(code) & 7;
    reader_bytes(code, out->mode == 1                                    ? 1
                       : out->mode == 2 || (out->mode == 0 && base == 5) ? 4
                                                                         : 0);
}

// Goes on from the first byte after the prefixes.
static void read_opcode(struct reader *code, uint8_t byte, struct x86_instruction *out)
{
    if (byte == 0xc4 || byte == 0xc5) { // VEX
        out->map = byte == 0xc4 ? reader_u8(code) & 31 : 1;
        reader_u8(code);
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
    *out = (struct x86_instruction){0};
    while (one_byte[byte = reader_u8(&code)] == 'p')
        is_short |= byte == 0x66;
    if (byte >> 4 == 4) {
        rex = byte;
        byte = reader_u8(&code);
    }
    read_opcode(&code, byte, out);
    const char forms[] = {one_byte[out->opcode], two_byte[out->opcode], 'm', 'B', '!'};
    char form = forms[MIN(out->map, sizeof(forms) - 1)];
    if (strchr("mBZt", form))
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
