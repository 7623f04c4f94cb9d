#include "probe/decoder.h"

#include <capstone.h>
#include <elf.h>

#include "base/alloc.h"
#include "base/shared_library.h"
#include "base/text.h"

#define QUOTE(text) #text
#define QUOTE_VALUE(macro) QUOTE(macro)
#define VERSION QUOTE_VALUE(CS_API_MAJOR)

#define FUNCTIONS(ROW)                                                                             \
    ROW(cs_open) ROW(cs_close) ROW(cs_option) ROW(cs_malloc) ROW(cs_free) ROW(cs_disasm_iter)

struct decoder {
    FUNCTIONS(SHARED_LIBRARY_MEMBER)
    csh handle;
    cs_insn *decoded;
    uint16_t machine;
};

static int load_functions(struct decoder *decoder, struct error *error)
{
    static const char *const names[] = {FUNCTIONS(SHARED_LIBRARY_NAME) NULL};
    return shared_library_load("libcapstone.so." VERSION, "libcapstone" VERSION, names, decoder,
                               error);
}

void decoder_preload(void)
{
    load_functions(&(struct decoder){0}, &(struct error){0});
}

struct decoder *decoder_new(uint16_t machine, struct error *error)
{
    if (machine != EM_X86_64 && machine != EM_386 && machine != EM_AARCH64) {
        error_set(error, ENOTSUP, "probes work on x86-64, i386 and arm64 code only");
        return NULL;
    }
    AUTO_FREE struct decoder *decoder = NEW(struct decoder);
    decoder->machine = machine;
    cs_mode mode = machine == EM_X86_64 ? CS_MODE_64 : machine == EM_386 ? CS_MODE_32 : CS_MODE_ARM;
    if (load_functions(decoder, error) < 0)
        return NULL;
    if (decoder->cs_open(machine == EM_AARCH64 ? CS_ARCH_ARM64 : CS_ARCH_X86, mode,
                         &decoder->handle) != CS_ERR_OK) {
        error_set(error, ENOTSUP, "libcapstone was built without this architecture");
        return NULL;
    }
    decoder->cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
    decoder->decoded = decoder->cs_malloc(decoder->handle);
    return TAKE_PTR(decoder);
}

void decoder_free(struct decoder *decoder)
{
    decoder->cs_free(decoder->decoded, 1);
    decoder->cs_close(&decoder->handle);
    free(decoder);
}

static bool in_group(const cs_insn *decoded, uint8_t group)
{
    return memchr(decoded->detail->groups, group, decoded->detail->groups_count);
}

static enum instruction_kind x86_kind(const cs_insn *decoded, bool is_direct)
{
    switch (decoded->id) {
    case X86_INS_NOP:
        return INSTRUCTION_PADDING;
    case X86_INS_CALL:
        return INSTRUCTION_CALL;
    case X86_INS_JMP:
        return is_direct ? INSTRUCTION_JUMP : INSTRUCTION_INDIRECT_JUMP;
    case X86_INS_RET:
        return INSTRUCTION_RETURN;
    case X86_INS_UD2:
    case X86_INS_HLT:
    case X86_INS_INT3:
        return INSTRUCTION_STOP;
    default:
        return is_direct && in_group(decoded, CS_GRP_BRANCH_RELATIVE) ? INSTRUCTION_BRANCH
                                                                      : INSTRUCTION_PLAIN;
    }
}

// The kernel refuses these prefixes and opcodes, silently if the file is mapped only later. It
// also takes some VEX and EVEX opcodes for the jumps and pushes with the same number, and would
// emulate those instead.
static bool x86_is_probeable(const cs_insn *decoded)
{
    static const uint8_t harmless[] = {0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    static const uint8_t refused[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0, 0x62, 0xc4, 0xc5, 0x8e,
                                      0x9c, 0x9d, 0x6c, 0x6d, 0x6e, 0x6f, 0xe4, 0xe5, 0xe6,
                                      0xe7, 0xec, 0xed, 0xee, 0xef, 0xfa, 0xfb, 0xcf, 0x17};
    size_t at = 0;
    while (at + 1 < decoded->size && memchr(harmless, decoded->bytes[at], sizeof(harmless)))
        at++;
    return !memchr(refused, decoded->bytes[at], sizeof(refused)) &&
           !in_group(decoded, CS_GRP_INT) && !in_group(decoded, X86_GRP_RTM) &&
           (!text_after(decoded->mnemonic, "rep") || decoded->id == X86_INS_RET);
}

// Recent kernels speed up a probe on a nop of one of these sizes by making it a call, whose return
// address can land on what a leaf function keeps below its stack pointer.
static bool x86_would_become_call(const cs_insn *decoded)
{
    return decoded->id == X86_INS_NOP && (decoded->size == 5 || decoded->size == 10);
}

static bool x86_is_vector(const cs_insn *decoded)
{
    const char *name = decoded->mnemonic + (decoded->mnemonic[0] == 'v');
    if (!strstr(decoded->op_str, "mm") || strstr(name, "xor"))
        return false;
    if (text_after(name, "mov"))
        return strstr(decoded->op_str, "mmword");
    return name[0] == 'p' || text_ends_with(name, "ps") || text_ends_with(name, "pd");
}

static void describe_x86(const cs_insn *decoded, struct instruction *out)
{
    const cs_x86 *x86 = &decoded->detail->x86;
    bool is_direct = x86->op_count == 1 && x86->operands[0].type == X86_OP_IMM;
    out->kind = x86_kind(decoded, is_direct);
    out->is_probeable = x86_is_probeable(decoded) && out->kind != INSTRUCTION_STOP &&
                        !x86_would_become_call(decoded);
    out->is_vector = x86_is_vector(decoded);
    if (is_direct && out->kind != INSTRUCTION_PLAIN && out->kind != INSTRUCTION_RETURN)
        out->target = x86->operands[0].imm;
    for (int i = 0; i < x86->op_count && out->kind != INSTRUCTION_PADDING; i++) {
        const x86_op_mem *memory = &x86->operands[i].mem;
        if (x86->operands[i].type != X86_OP_MEM)
            continue;
        if (memory->base == X86_REG_RIP)
            out->target = decoded->address + decoded->size + memory->disp;
        else if (memory->base == X86_REG_INVALID)
            out->target = memory->disp;
        // Capstone's own access flags are wrong for many stores. A spill is no effect of a call.
        bool is_read = text_after(decoded->mnemonic, "cmp") || decoded->id == X86_INS_TEST ||
                       (x86->op_count == 1 && !(x86->operands[0].access & CS_AC_WRITE));
        out->writes_memory |=
            i == 0 && !is_read && memory->base != X86_REG_RSP && memory->base != X86_REG_ESP;
    }
}

// Of a ModRM byte with its index and displacement.
static uint32_t x86_operand_size(struct reader code)
{
    uint8_t modrm = reader_u8(&code), mode = modrm >> 6;
    bool has_index = mode != 3 && (modrm & 7) == 4;
    uint8_t base = (has_index ? reader_u8(&code) : modrm) & 7;
    return 1 + has_index + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

// Capstone 4 takes the rounding mode of an EVEX instruction for a byte of its own, and leaves out
// the operands of ud1. A probe inside the next instruction would corrupt the program.
static void x86_correct(const cs_insn *decoded, struct reader code, struct instruction *out)
{
    static const uint8_t with_immediate[] = {0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6};
    const uint8_t *bytes = decoded->bytes;
    if (text_equal(decoded->mnemonic, "ud2b")) {
        out->size += x86_operand_size(reader_at(&code, code.position + out->size));
        out->kind = INSTRUCTION_STOP;
        out->is_probeable = false;
    } else if (bytes[0] == 0x62 && decoded->mnemonic[0] == 'v') {
        uint8_t map = bytes[1] & 7;
        out->size =
            5 + x86_operand_size(reader_at(&code, code.position + 5)) +
            (map == 3 || (map == 1 && memchr(with_immediate, bytes[4], sizeof(with_immediate))));
    }
}

static enum instruction_kind arm64_kind(const cs_insn *decoded)
{
    switch (decoded->id) {
    case ARM64_INS_NOP:
        return INSTRUCTION_PADDING;
    case ARM64_INS_BL:
    case ARM64_INS_BLR:
        return INSTRUCTION_CALL;
    case ARM64_INS_B:
        return decoded->mnemonic[1] == '.' ? INSTRUCTION_BRANCH : INSTRUCTION_JUMP;
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        return INSTRUCTION_BRANCH;
    case ARM64_INS_BR:
        return INSTRUCTION_INDIRECT_JUMP;
    case ARM64_INS_RET:
        return INSTRUCTION_RETURN;
    case ARM64_INS_BRK:
    case ARM64_INS_HLT:
        return INSTRUCTION_STOP;
    default:
        return INSTRUCTION_PLAIN;
    }
}

static void describe_arm64(const cs_insn *decoded, struct instruction *out)
{
    const cs_arm64 *arm64 = &decoded->detail->arm64;
    const char *name = decoded->mnemonic;
    out->kind = arm64_kind(decoded);
    bool is_exclusive = (text_after(name, "ld") || text_after(name, "st")) && strchr(name, 'x');
    out->loads_exclusive = is_exclusive && name[0] == 'l';
    out->stores_exclusive = is_exclusive && name[0] == 's';
    bool loads_literal = (decoded->bytes[3] & 0x3b) == 0x18;
    out->is_probeable = out->kind != INSTRUCTION_STOP && !is_exclusive && !loads_literal &&
                        decoded->id != ARM64_INS_SVC && decoded->id != ARM64_INS_MSR &&
                        decoded->id != ARM64_INS_MRS && decoded->id != ARM64_INS_HINT;
    out->writes_memory = text_after(name, "st") && !strstr(decoded->op_str, "[sp");
    out->is_vector = decoded->op_str[0] == 'v' || decoded->op_str[0] == 'q';
    bool has_target = decoded->id == ARM64_INS_ADR ||
                      (out->kind != INSTRUCTION_PLAIN && out->kind != INSTRUCTION_STOP);
    if (has_target && arm64->op_count && arm64->operands[arm64->op_count - 1].type == ARM64_OP_IMM)
        out->target = arm64->operands[arm64->op_count - 1].imm;
}

// Capstone 4 lacks the instructions of ARMv8.1 and later.
static bool describe_newer_arm64(struct reader code, struct instruction *out)
{
    const uint32_t retaa = 0xd65f0bff, key_b = 0x400;
    out->size = 4;
    if ((reader_u32(&code) & ~key_b) == retaa)
        out->kind = INSTRUCTION_RETURN;
    return !code.failed;
}

bool decoder_read(struct decoder *decoder, struct reader code, uint64_t address,
                  struct instruction *out)
{
    struct reader rest = code;
    size_t size = reader_left(&rest);
    const uint8_t *bytes = reader_bytes(&rest, size);
    *out = (struct instruction){.address = address};
    if (!bytes ||
        !decoder->cs_disasm_iter(decoder->handle, &bytes, &size, &address, decoder->decoded))
        return decoder->machine == EM_AARCH64 && describe_newer_arm64(code, out);
    out->size = decoder->decoded->size;
    if (decoder->machine == EM_AARCH64) {
        describe_arm64(decoder->decoded, out);
    } else {
        describe_x86(decoder->decoded, out);
        x86_correct(decoder->decoded, code, out);
    }
    return out->size <= reader_left(&code);
}
