#include "code/x86.h"

#define REX_W 8
#define REX_R 4
#define REX_X 2
#define REX_B 1
#define BIT(number) (1U << (number))
// The decoder reads ahead without checks, by no more than this.
#define LONGEST_READ 32

// What follows each opcode, sixteen to a row:
//   .  nothing      m  ModRM       !  not known        p  it is a prefix         i  i386 only
//   b  a byte       w  two bytes   z  two or four      v  two, four or eight     q  an address
//   B  ModRM and b  Z  ModRM and z t  as B or Z for a test, else as m            e  three bytes
static const char one_byte[] = "mmmmbziimmmmbzi!"
                               "mmmmbziimmmmbzii"
                               "mmmmbzpimmmmbzpi"
                               "mmmmbzpimmmmbzpi"
                               "iiiiiiiiiiiiiiii"
                               "................"
                               "ii!mppppzZbB!!!!"
                               "bbbbbbbbbbbbbbbb"
                               "BZ!Bmmmmmmmmmmmm"
                               "..........!....."
                               "qqqq....bz......"
                               "bbbbbbbbvvvvvvvv"
                               "BBw.!!BZe.!!.b!!"
                               "mmmm!!!.mmmmmmmm"
                               "bbbbbbbbzz!b...."
                               "p!pp..tt......mm";
static const char two_byte[] = "mmmm!.!!!!!.!m.B"
                               "mmmmmmmmmmmmmmmm"
                               "!!!!!!!!mmmmmmmm"
                               "!....!!!!!!!!!!!"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "BBBBmmm.!mmmmmmm"
                               "zzzzzzzzzzzzzzzz"
                               "mmmmmmmmmmmmmmmm"
                               "...mBmmm..!mBmmm"
                               "mm!m!!mmmmBmmmmm"
                               "mmBmBBBm........"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm"
                               "mmmmmmmmmmmmmmmm";

struct decoding {
    const uint8_t *next;
    bool is_32_bit;
    uint8_t rex;
};

static inline int64_t read_signed(struct decoding *code, size_t size)
{
    uint64_t bytes;
    unsigned unused = 64 - 8 * size;
    memcpy(&bytes, code->next, sizeof(bytes));
    code->next += size;
    return (int64_t)(bytes << unused) >> unused;
}

static uint8_t prefix_bit(uint8_t byte)
{
    switch (byte) {
    case 0x64 ... 0x65:
        return X86_THREAD_SEGMENT;
    case 0x66:
        return X86_SHORT_OPERANDS;
    case 0x67:
        return X86_SHORT_ADDRESSES;
    case 0xf0:
        return X86_LOCK;
    case 0xf2:
        return X86_REPNE;
    case 0xf3:
        return X86_REP;
    default:
        return X86_OTHER_SEGMENT;
    }
}

static inline void read_operands(struct decoding *code, struct x86_instruction *out)
{
    uint8_t modrm = *code->next++, base = modrm & 7, rex = code->rex;
    out->has_operands = true;
    out->mode = modrm >> 6;
    out->reg = (modrm >> 3 & 7) | (rex & REX_R ? 8 : 0);
    out->rm = base | (rex & REX_B ? 8 : 0);
    if (out->mode == X86_DIRECT)
        return;
    if (code->is_32_bit && out->prefixes & X86_SHORT_ADDRESSES) {
        code->next += out->mode ?: base == 6 ? 2 : 0;
        return;
    }
    bool has_sib = base == X86_SP, has_index = false;
    if (has_sib) {
        uint8_t sib = *code->next++;
        base = sib & 7;
        has_index = (sib >> 3 & 7) != X86_SP || rex & REX_X;
    }
    bool has_base = out->mode || base != X86_BP;
    if (out->mode || !has_base)
        out->displacement = read_signed(code, out->mode == 1 ? 1 : 4);
    out->is_pc_relative = !has_base && !has_sib && !code->is_32_bit;
    out->has_no_base = !has_base && !out->is_pc_relative;
    if (has_base && !has_index && !(out->prefixes & (X86_THREAD_SEGMENT | X86_SHORT_ADDRESSES)))
        out->base = base | (rex & REX_B ? 8 : 0);
}

// In 32-bit code the same bytes begin les, lds and bound, which take no register operand.
static inline bool is_vector_prefix(const struct decoding *code, uint8_t byte)
{
    if (byte == 0x8f)
        return (*code->next & 0x1f) >= 8;
    return (byte == 0xc4 || byte == 0xc5 || byte == 0x62) &&
           (!code->is_32_bit || *code->next >= 0xc0);
}

// VEX, EVEX and XOP hold REX's bits and a register, all inverted. Returns the form.
static char read_vector_opcode(struct decoding *code, uint8_t kind, struct x86_instruction *out)
{
    static const char forms[] = "!mmB!mm!BmZ";
    static const uint8_t implied_prefixes[] = {0, X86_SHORT_OPERANDS, X86_REP, X86_REPNE};
    uint8_t first = *code->next++, second = kind == 0xc5 ? first : *code->next++;
    code->next += kind == 0x62;
    out->is_vex = true;
    out->map = kind == 0xc5 ? 1 : first & (kind == 0x62 ? 7 : 0x1f);
    out->third = ~second >> 3 & (code->is_32_bit ? 7 : 15);
    out->prefixes |= implied_prefixes[second & 3];
    out->opcode = *code->next++;
    if (!code->is_32_bit)
        code->rex = ~first >> 5 & (kind == 0xc5 ? REX_R : REX_R | REX_X | REX_B);
    if (out->map == 1 && (two_byte[out->opcode] == 'B' || out->opcode == 0x77))
        return two_byte[out->opcode];
    return forms[out->map < sizeof(forms) - 1 ? out->map : 0];
}

// Goes on from the first byte after the prefixes. Returns the form.
static inline char read_opcode(struct decoding *code, uint8_t byte, struct x86_instruction *out)
{
    if (is_vector_prefix(code, byte))
        return read_vector_opcode(code, byte, out);
    if (byte != 0x0f)
        return one_byte[out->opcode = byte];
    byte = *code->next++;
    out->map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
    out->opcode = out->map > 1 ? *code->next++ : byte;
    return (char)(out->map == 1 ? two_byte[byte] : out->map == 2 ? 'm' : 'B');
}

static inline size_t immediate_size(const struct decoding *code, char form, uint8_t prefixes)
{
    size_t usual = prefixes & X86_SHORT_OPERANDS && !(code->rex & REX_W) ? 2 : 4;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'z':
    case 'Z':
        return usual;
    case 'v':
        return code->rex & REX_W ? 8 : usual;
    case 'q':
        return (code->is_32_bit ? 4 : 8) >> !!(prefixes & X86_SHORT_ADDRESSES);
    default:
        return 0;
    }
}

// Intel's and AMD's processors read a 16-bit branch differently. The call of __tls_get_addr is
// padded with such prefixes, but REX.W overrides them.
static bool is_short_branch(const struct x86_instruction *at)
{
    return at->prefixes & X86_SHORT_OPERANDS && !at->is_wide &&
           (at->map ? x86_is_direct_jump(at) : (at->opcode & 0xfe) == 0xe8 || at->opcode == 0xc2);
}

static inline bool decode(struct reader bytes, bool is_32_bit, struct x86_instruction *out)
{
    size_t left = reader_left(&bytes);
    uint8_t padded[LONGEST_READ + sizeof(uint64_t)];
    const uint8_t *start = left >= sizeof(padded) ? bytes.data + bytes.position : padded;
    if (start == padded) {
        memset(padded, 0, sizeof(padded));
        reader_copy(&bytes, padded, left);
    }
    struct decoding code = {.next = start, .is_32_bit = is_32_bit};
    *out = (struct x86_instruction){.base = X86_NO_BASE};
    uint8_t byte;
    while (one_byte[byte = *code.next++] == 'p' && code.next - start < MAX_INSTRUCTION_SIZE)
        out->prefixes |= prefix_bit(byte);
    if (byte >> 4 == 4 && !is_32_bit) {
        code.rex = byte;
        out->prefixes |= X86_REX;
        byte = *code.next++;
    }
    char form = read_opcode(&code, byte, out);
    out->is_wide = code.rex & REX_W;
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
        read_operands(&code, out);
    else
        out->rm = (out->opcode & 7) | (code.rex & REX_B ? 8 : 0);
    if (form == 't' && out->reg % 8 < 2)
        form = out->opcode & 1 ? 'Z' : 'B';
    size_t size = immediate_size(&code, form, out->prefixes);
    if (size)
        out->immediate = read_signed(&code, size);
    out->size = code.next - start;
    return form != '!' && form != 'p' && (form != 'i' || is_32_bit) &&
           out->size <= MIN(left, MAX_INSTRUCTION_SIZE) && !is_short_branch(out);
}

bool x86_decode(struct reader code, struct x86_instruction *out)
{
    return decode(code, false, out);
}

bool x86_decode_32(struct reader code, struct x86_instruction *out)
{
    return decode(code, true, out);
}

// Without REX, the numbers 4 to 7 of a byte operand are the second bytes of the first registers.
static uint32_t bit_of(const struct x86_instruction *at, uint8_t number, bool is_byte)
{
    return BIT(is_byte && !(at->prefixes & X86_REX) ? number % 4 : number);
}

static uint32_t written_by_plain(const struct x86_instruction *at)
{
    bool is_byte = !(at->opcode & 1);
    uint32_t reg = bit_of(at, at->reg, is_byte);
    uint32_t rm = at->mode == X86_DIRECT ? bit_of(at, at->rm, is_byte) : 0;
    uint8_t digit = at->reg % 8;
    switch (at->opcode) {
    case 0x00 ... 0x37:
        return at->opcode & 4 ? BIT(X86_AX) : at->opcode & 2 ? reg : rm;
    case 0x40 ... 0x4f:
    case 0x58 ... 0x5f:
        return BIT(at->rm);
    case 0x63:
    case 0x69:
    case 0x6b:
    case 0x8a ... 0x8b:
    case 0x8d:
        return reg;
    case 0x80 ... 0x83:
        return digit == 7 ? 0 : rm;
    case 0x86 ... 0x87:
        return reg | rm;
    case 0x88 ... 0x89:
    case 0x8c:
    case 0x8f:
    case 0xc0 ... 0xc1:
    case 0xc6 ... 0xc7:
    case 0xd0 ... 0xd3:
        return rm;
    case 0x90 ... 0x97:
        return at->rm == X86_AX ? 0 : BIT(X86_AX) | BIT(at->rm);
    case 0x98 ... 0x99:
    case 0x9f ... 0xa1:
    case 0xcd:
    case 0xd7:
    case 0xdf:
        return BIT(X86_AX) | BIT(X86_DX);
    case 0xa4 ... 0xa7:
    case 0xaa ... 0xaf:
        return BIT(X86_AX) | BIT(X86_CX) | BIT(X86_SI) | BIT(X86_DI);
    case 0xb0 ... 0xbf:
        return bit_of(at, at->rm, at->opcode < 0xb8);
    case 0xe0 ... 0xe2:
        return BIT(X86_CX);
    case 0xf6 ... 0xf7:
        return digit < 2 ? 0 : digit < 4 ? rm : BIT(X86_AX) | BIT(X86_DX);
    case 0xfe ... 0xff:
        return digit < 2 ? rm : 0;
    default:
        return 0;
    }
}

// Most of the longer opcodes write only vector registers.
static uint32_t written_by_extended(const struct x86_instruction *at)
{
    uint32_t reg = BIT(at->reg), rm = at->mode == X86_DIRECT ? BIT(at->rm) : 0;
    const uint32_t results = BIT(X86_AX) | BIT(X86_CX) | BIT(X86_DX);
    switch (at->map << 8 | at->opcode) {
    case 0x105: // syscall
        return BIT(X86_AX) | BIT(X86_CX) | BIT(X86_R11);
    case 0x1a2: // cpuid
        return results | BIT(X86_BX);
    case 0x101:
    case 0x131 ... 0x134:
    case 0x360 ... 0x363:
        return results;
    case 0x1c7:
        return results | rm;
    case 0x140 ... 0x14f: // with VEX, operations on masks
        return at->is_vex ? 0 : reg;
    case 0x12c ... 0x12d:
    case 0x150:
    case 0x1af:
    case 0x1b6 ... 0x1b8:
    case 0x1bc ... 0x1bf:
    case 0x1c5:
    case 0x1d7:
    case 0x2f0 ... 0x2f2:
    case 0x2f5:
    case 0x2f7:
    case 0x3f0:
        return reg;
    case 0x190 ... 0x19f: // with VEX, moves of masks
        if (at->is_vex)
            return at->opcode == 0x93 ? reg : 0;
        return rm ? bit_of(at, at->rm, true) : 0;
    case 0x1c0 ... 0x1c1:
        return reg | rm;
    case 0x17e:
        return at->prefixes & X86_REP ? 0 : rm;
    case 0x1a4 ... 0x1a5:
    case 0x1ab ... 0x1ad:
    case 0x1b3:
    case 0x1ba ... 0x1bb:
    case 0x314 ... 0x317:
        return rm;
    case 0x1b0 ... 0x1b1:
        return rm | BIT(X86_AX);
    case 0x1c8 ... 0x1cf:
        return BIT(at->rm);
    case 0x2f3:
        return BIT(at->third);
    case 0x2f6:
        return reg | (at->is_vex ? BIT(at->third) : 0);
    default:
        return 0;
    }
}

uint32_t x86_written_registers(const struct x86_instruction *at)
{
    if (!at->map)
        return written_by_plain(at);
    // The same number may stand for a vector register. Only cmov ever writes the stack pointer.
    bool is_cmov = at->map == 1 && at->opcode >> 4 == 4;
    return written_by_extended(at) & ~(is_cmov ? 0 : BIT(X86_SP));
}
