#include "probe/decoder.h"

#include <capstone.h>
#include <elf.h>

#include "base/alloc.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "probe/decoder_arm64.h"
#include "probe/x86_encoding.h"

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
    if (machine == EM_AARCH64)
        return TAKE_PTR(decoder);
    if (load_functions(decoder, error) < 0)
        return NULL;
    cs_mode mode = machine == EM_X86_64 ? CS_MODE_64 : CS_MODE_32;
    if (decoder->cs_open(CS_ARCH_X86, mode, &decoder->handle) != CS_ERR_OK) {
        error_set(error, ENOTSUP, "libcapstone was built without this architecture");
        return NULL;
    }
    decoder->cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON);
    decoder->decoded = decoder->cs_malloc(decoder->handle);
    return TAKE_PTR(decoder);
}

void decoder_free(struct decoder *decoder)
{
    if (decoder->decoded) {
        decoder->cs_free(decoder->decoded, 1);
        decoder->cs_close(&decoder->handle);
    }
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
    case X86_INS_LCALL:
        return INSTRUCTION_CALL;
    case X86_INS_JMP:
    case X86_INS_LJMP:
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

static bool read_x86(struct decoder *decoder, struct reader code, struct instruction *out)
{
    struct x86_encoding encoding = x86_encoding_of(code, decoder->machine == EM_X86_64);
    if (encoding.is_ambiguous)
        return false;
    uint64_t address = out->address;
    size_t size = reader_left(&code);
    const uint8_t *bytes = reader_bytes(&code, size);
    if (encoding.is_trap) {
        out->kind = INSTRUCTION_STOP;
    } else if (bytes && decoder->cs_disasm_iter(decoder->handle, &bytes, &size, &address,
                                                decoder->decoded)) {
        out->size = decoder->decoded->size;
        describe_x86(decoder->decoded, out);
    } else {
        // Newer than this Capstone. It takes no probe, but what follows it can still be read.
        out->is_vector = encoding.is_vector;
    }
    if (encoding.size || encoding.is_vector)
        out->size = encoding.size;
    return out->size > 0;
}

bool decoder_read(struct decoder *decoder, struct reader code, uint64_t address,
                  struct instruction *out)
{
    *out = (struct instruction){.address = address};
    return decoder->machine == EM_AARCH64 ? decoder_read_arm64(code, out)
                                          : read_x86(decoder, code, out);
}
