// x86-64 and i386.
#include <elf.h>

#include "unwind/arch.h"

// Positions in the kernel's struct pt_regs, which holds a 32-bit task's registers too.
enum {
    R15,
    R14,
    R13,
    R12,
    BP,
    BX,
    R11,
    R10,
    R9,
    R8,
    AX,
    CX,
    DX,
    SI,
    DI,
    ORIG_AX,
    IP,
    SP = 19
};

// For each DWARF register.
static const uint8_t saved_64[] = {AX, DX,  CX,  BX,  SI,  DI,  BP,  SP, R8,
                                   R9, R10, R11, R12, R13, R14, R15, IP};
static const uint8_t saved_32[] = {AX, CX, DX, BX, SP, BP, SI, DI, IP};

#define CLONE_64 56
#define CLONE_32 120
#define CLONE3 435

#define XOR 0x31
#define PUSH_BP 0x55
#define POP_BP 0x5d
#define MOV 0x89 // or 0x8b, the other way
#define RET 0xc3
#define CALL 0xe8
#define LEAVE 0xc9
#define PLT_ENTRY_SIZE 16
// Compilers schedule a few other instructions into a prologue or an epilogue.
#define SCHEDULING_SLACK 24

static enum user_entry load(const struct arch *arch, const uint8_t *positions, int32_t clone,
                            const __u64 *saved, struct registers *registers)
{
    for (size_t i = 0; i < arch->register_count; i++)
        registers->values[i] = saved[positions[i]] & arch->address_mask;
    registers->known = (1ULL << arch->register_count) - 1;
    registers->pc = saved[IP] & arch->address_mask;
    // Interrupts and exceptions leave -1 there.
    int32_t call = saved[ORIG_AX];
    if (call == clone || call == CLONE3)
        return saved[AX] ? ENTERED_BY_CLONE : STARTING_BY_CLONE;
    return call < 0 ? ENTERED_BY_INTERRUPT : ENTERED_BY_SYSTEM_CALL;
}

static enum user_entry load_64(const __u64 *saved, struct registers *registers)
{
    return load(&arch_x86_64, saved_64, CLONE_64, saved, registers);
}

static enum user_entry load_32(const __u64 *saved, struct registers *registers)
{
    return load(&arch_i386, saved_32, CLONE_32, saved, registers);
}

// 0 outside the code.
static uint8_t byte_at(const struct reader *code, size_t position)
{
    return !code->failed && position < code->size ? code->data[position] : 0;
}

static bool has_bytes(const struct reader *code, size_t position, const char *bytes, size_t size)
{
    struct reader at = reader_at(code, position);
    const void *found = reader_bytes(&at, size);
    return found && memcmp(found, bytes, size) == 0;
}
#define HAS_BYTES(code, position, literal) has_bytes(code, position, literal, sizeof(literal) - 1)

// The length of the instruction FF /digit at this position, or 0 if there is another.
static size_t indirect_length(const struct reader *code, size_t position, unsigned digit)
{
    uint8_t modrm = byte_at(code, position + 1), mode = modrm >> 6, base = modrm & 7;
    if (byte_at(code, position) != 0xff || (modrm >> 3 & 7) != digit)
        return 0;
    bool has_index = mode != 3 && base == 4;
    if (has_index)
        base = byte_at(code, position + 2) & 7;
    return 2 + has_index + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

static bool follows_call(const struct reader *code)
{
    // This runs for every row of CFI, and most have no FF byte before their end.
    const uint64_t ones = 0x0101010101010101;
    uint64_t before;
    if (!code->failed && code->position >= sizeof(before)) {
        memcpy(&before, code->data + code->position - sizeof(before), sizeof(before));
        bool is_direct = (uint8_t)(before >> 24) == CALL;
        if (is_direct || !((~before - ones) & before & ones << 7))
            return is_direct;
    }
    for (size_t length = 2; length <= 7; length++) {
        if (indirect_length(code, code->position - length, 2) == length)
            return true;
    }
    return byte_at(code, code->position - 5) == CALL;
}

static size_t skip_branch_target_mark(const struct reader *code, size_t position)
{
    return position + (HAS_BYTES(code, position, "\xf3\x0f\x1e") ? 4 : 0);
}

static void return_address_above(const struct arch *arch, unsigned pushed, struct rule_draft *draft)
{
    rule_draft_begin(draft, RULE_STEPS, arch->sp, (pushed + 1) * arch->word_size);
    rule_draft_add(draft, arch->return_address, STEP_SAVED, REGISTER_CFA, -arch->word_size);
}

// lld and mold write no CFI for their PLT, so count the pushes from the start of the stub.
static void rule_in_stub(const struct arch *arch, const struct bare_code *code,
                         struct rule_draft *draft)
{
    const struct reader *bytes = &code->bytes;
    size_t into = bytes->position - code->stubs_start;
    bool in_long_header = into < 2 * (size_t)PLT_ENTRY_SIZE &&
                          HAS_BYTES(bytes, code->stubs_start, "\xf3\x0f\x1e\xfa\x41\x53");
    size_t at = in_long_header ? code->stubs_start : bytes->position - into % PLT_ENTRY_SIZE;
    // The usual header is entered with the index of the stub already pushed.
    unsigned pushed = at == code->stubs_start && indirect_length(bytes, at, 6);
    for (at = skip_branch_target_mark(bytes, at); at < bytes->position;) {
        size_t push = byte_at(bytes, at) == 0x68         ? 5
                      : HAS_BYTES(bytes, at, "\x41\x53") ? 2
                                                         : indirect_length(bytes, at, 6);
        size_t other = HAS_BYTES(bytes, at, "\x41\xbb")   ? 6
                       : HAS_BYTES(bytes, at, "\x66\x90") ? 2
                                                          : indirect_length(bytes, at, 4);
        if (!push && !other)
            return;
        pushed += push > 0;
        at += push + other;
    }
    return_address_above(arch, pushed, draft);
}

// The same byte is the operand of a move between %ebx and a local variable.
static bool may_restore_bp(const struct reader *bytes, size_t at)
{
    bool is_operand = (byte_at(bytes, at - 1) & ~2) == MOV && byte_at(bytes, at + 1) % 4 == 0;
    return (byte_at(bytes, at) == POP_BP && !is_operand) || byte_at(bytes, at) == LEAVE;
}

// Bytes inside an instruction can look like an epilogue too.
static bool may_follow_epilogue(const struct reader *bytes, size_t body)
{
    for (size_t at = bytes->position; at > body && bytes->position - at < SCHEDULING_SLACK; at--) {
        bool has_returned = at < bytes->position && byte_at(bytes, at) == RET;
        if (!has_returned && may_restore_bp(bytes, at - 1))
            return true;
    }
    return false;
}

// i386 code learns its own address from a call of this: mov (%esp), %REGISTER; ret.
static bool is_pc_thunk(const struct reader *bytes, size_t at)
{
    return byte_at(bytes, at) == 0x8b && (byte_at(bytes, at + 1) & 0xc7) == 0x04 &&
           HAS_BYTES(bytes, at + 2, "\x24\xc3");
}

// That call, and an addition to its result, can come before the prologue, as in the vdso.
static size_t skip_pc_thunk_call(const struct reader *bytes, size_t at)
{
    struct reader call = reader_at(bytes, at);
    if (reader_u8(&call) != CALL)
        return at;
    int32_t distance = reader_u32(&call);
    if (!is_pc_thunk(bytes, call.position + distance))
        return at;
    bool adds_to_ax = byte_at(bytes, call.position) == 0x05;
    bool adds_to_other =
        HAS_BYTES(bytes, call.position, "\x81\xc1") || HAS_BYTES(bytes, call.position, "\x81\xc2");
    return call.position + (adds_to_ax ? 5 : adds_to_other ? 6 : 0);
}

// Recognizes a function that starts with `push %rbp` and `mov %rsp,%rbp`.
static void rule_in_function(const struct arch *arch, const struct bare_code *code,
                             bool may_be_in_call, struct rule_draft *draft)
{
    const struct reader *bytes = &code->bytes;
    size_t push = skip_branch_target_mark(bytes, code->function_start);
    push = arch == &arch_i386 ? skip_pc_thunk_call(bytes, push) : push;
    size_t move = push + 1;
    if (bytes->position <= push) {
        return_address_above(arch, 0, draft);
        return;
    }
    while (move < push + SCHEDULING_SLACK &&
           !(arch->word_size == 8 ? HAS_BYTES(bytes, move, "\x48\x89\xe5")
                                  : HAS_BYTES(bytes, move, "\x89\xe5")))
        move++;
    if (byte_at(bytes, push) != PUSH_BP || move == push + SCHEDULING_SLACK)
        return;
    rule_draft_begin(draft, RULE_STEPS, bytes->position <= move ? arch->sp : arch->fp,
                     2 * arch->word_size);
    draft->rule.may_be_returning = !may_be_in_call && may_follow_epilogue(bytes, move);
    rule_draft_add(draft, arch->return_address, STEP_SAVED, REGISTER_CFA, -arch->word_size);
    rule_draft_add(draft, arch->fp, STEP_SAVED, REGISTER_CFA, -2 * arch->word_size);
    for (uint8_t i = 0; bytes->position > move && i < arch->register_count; i++) {
        if (arch->callee_saved >> i & 1 && i != arch->fp)
            rule_draft_add(draft, i, STEP_LOST, 0, 0);
    }
}

// Hardened code, such as the vdso, clears registers between its epilogue and its return.
static bool only_returns(const struct reader *bytes)
{
    size_t at = bytes->position;
    while (at < bytes->position + SCHEDULING_SLACK && byte_at(bytes, at) == XOR &&
           byte_at(bytes, at + 1) >= 0xc0)
        at += 2;
    return byte_at(bytes, at) == RET;
}

static void rule_from_code(const struct arch *arch, const struct bare_code *code,
                           struct rule_draft *draft)
{
    // A caller's address lies in the last byte of its call, which is no instruction.
    struct reader next = reader_at(&code->bytes, code->bytes.position + 1);
    bool may_be_in_call = follows_call(&next);
    if (code->stubs_start != SIZE_MAX)
        rule_in_stub(arch, code, draft);
    else if (!may_be_in_call && only_returns(&code->bytes))
        return_address_above(arch, 0, draft);
    else if (code->function_start != SIZE_MAX)
        rule_in_function(arch, code, may_be_in_call, draft);
}

// musl's return from a signal handler has no CFI. The stack pointer is at a ucontext_t.
static void rule_in_sigreturn(struct rule_draft *draft)
{
    static const uint8_t in_context[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};
    const int32_t first = 40, stack_pointer = first + 15 * 8;
    rule_draft_only(draft, RULE_SIGNAL_STEPS);
    rule_draft_add(draft, REGISTER_CFA, STEP_SAVED, arch_x86_64.sp, stack_pointer);
    for (size_t i = 0; i < ARRAY_SIZE(in_context); i++)
        rule_draft_add(draft, in_context[i], STEP_SAVED, arch_x86_64.sp, first + 8 * i);
}

static void rule_from_code_64(const struct bare_code *code, struct rule_draft *draft)
{
    for (size_t back = 0; back < 9; back++) {
        if (HAS_BYTES(&code->bytes, code->bytes.position - back,
                      "\x48\xc7\xc0\x0f\0\0\0\x0f\x05")) {
            rule_in_sigreturn(draft);
            return;
        }
    }
    rule_from_code(&arch_x86_64, code, draft);
}

static void rule_from_code_32(const struct bare_code *code, struct rule_draft *draft)
{
    if (is_pc_thunk(&code->bytes, code->bytes.position))
        return_address_above(&arch_i386, 0, draft);
    else
        rule_from_code(&arch_i386, code, draft);
}

const struct arch arch_x86_64 = {
    .machine = EM_X86_64,
    .word_size = 8,
    .register_count = ARRAY_SIZE(saved_64),
    .sp = 7,
    .fp = 6,
    .return_address = 16,
    .instruction_alignment = 1,
    .system_call_size = 2,
    .callee_saved = 1 << 3 | 1 << 6 | 0xf << 12,
    .address_mask = UINT64_MAX,
    .load_registers = load_64,
    .follows_call = follows_call,
    .rule_from_code = rule_from_code_64,
};

const struct arch arch_i386 = {
    .machine = EM_386,
    .word_size = 4,
    .register_count = ARRAY_SIZE(saved_32),
    .sp = 4,
    .fp = 5,
    .return_address = 8,
    .instruction_alignment = 1,
    .system_call_size = 2,
    .callee_saved = 1 << 3 | 7 << 5,
    .address_mask = UINT32_MAX,
    .load_registers = load_32,
    .follows_call = follows_call,
    .rule_from_code = rule_from_code_32,
};
