#include "rules/go_rules.h"

#include "base/text.h"

// A check for room on the stack comes before the frame is made.
#define MAX_PROLOGUE_SIZE 96
#define NOWHERE UINT64_MAX

struct site {
    const struct arch *arch;
    struct go_function function;
    struct reader code; // of the function
    uint64_t address;
    int32_t frame_size;
};

static bool is_runtime(const struct site *site, const char *name)
{
    return text_equal(text_after(site->function.name, "runtime."), name);
}

// The address of the first such bytes among the function's first `limit`.
static uint64_t find_code(const struct site *site, const char *bytes, size_t size, size_t limit)
{
    size_t length = MIN(reader_left(&site->code), limit);
    const uint8_t *hit = length ? memmem(site->code.data, length, bytes, size) : NULL;
    return hit ? site->function.start + (hit - site->code.data) : NOWHERE;
}
#define FIND_CODE(site, literal, limit) find_code(site, literal, sizeof(literal) - 1, limit)

// The instruction that sets %rbp, just after the caller's was saved below the return address.
static uint64_t find_frame_pointer_setup(const struct site *site)
{
    if (site->arch->machine != EM_X86_64)
        return NOWHERE;
    uint64_t push = FIND_CODE(site, "\x55\x48\x89\xe5", MAX_PROLOGUE_SIZE); // since Go 1.21
    uint64_t leads[] = {
        push == NOWHERE ? NOWHERE : push + 1,
        FIND_CODE(site, "\x48\x8d\x2c\x24", MAX_PROLOGUE_SIZE), // lea N(%rsp), %rbp
        FIND_CODE(site, "\x48\x8d\x6c\x24", MAX_PROLOGUE_SIZE),
        FIND_CODE(site, "\x48\x8d\xac\x24", MAX_PROLOGUE_SIZE),
    };
    return MIN(MIN(leads[0], leads[1]), MIN(leads[2], leads[3]));
}

// Before Go 1.21 a function puts its caller's %rbp back one instruction before it frees its frame.
static bool follows_frame_pointer_restore(const struct site *site)
{
    int32_t slot = site->frame_size - site->arch->word_size;
    size_t slot_size = !slot ? 0 : slot <= INT8_MAX ? 1 : 4;
    uint8_t restore[8] = {0x48, 0x8b, !slot ? 0x2c : slot <= INT8_MAX ? 0x6c : 0xac, 0x24};
    memcpy(restore + 4, &slot, slot_size); // mov slot(%rsp), %rbp
    size_t size = 4 + slot_size, offset = site->address - site->function.start;
    return size <= offset && offset <= reader_left(&site->code) &&
           !memcmp(site->code.data + offset - size, restore, size);
}

static void cut_range(struct rule_draft *draft, uint64_t address, uint64_t boundary)
{
    if (boundary <= address)
        draft->start = MAX(draft->start, boundary);
    else
        draft->end = MIN(draft->end, boundary);
}

// Go code saves no registers for its caller.
static void lose_registers(const struct arch *arch, struct rule_draft *draft)
{
    for (uint8_t i = 0; i < arch->register_count; i++) {
        if (arch->callee_saved >> i & 1 && i != arch->fp && i != arch->return_address)
            rule_draft_add(draft, i, STEP_LOST, 0, 0);
    }
}

static void rule_by_frame_size(const struct site *site, struct rule_draft *draft)
{
    const struct arch *arch = site->arch;
    int32_t size = site->frame_size, word = arch->word_size;
    // A signal handler makes these look as if the interrupted instruction had called them.
    bool is_injected = is_runtime(site, "asyncPreempt") || is_runtime(site, "sigpanic");
    if (arch->has_link_register) {
        rule_draft_begin(draft, RULE_STEPS, arch->sp, size);
        if (size)
            rule_draft_add(draft, arch->return_address, STEP_SAVED, arch->sp, 0);
        if (is_injected)
            rule_draft_only(draft, RULE_BAD);
        return;
    }
    rule_draft_begin(draft, is_injected ? RULE_SIGNAL_STEPS : RULE_STEPS, arch->sp, size + word);
    rule_draft_add(draft, arch->return_address, STEP_SAVED, REGISTER_CFA, -word);
    uint64_t setup = find_frame_pointer_setup(site);
    cut_range(draft, site->address, setup);
    if (size && setup == NOWHERE)
        rule_draft_add(draft, arch->fp, STEP_LOST, 0, 0);
    else if (size && site->address >= setup)
        rule_draft_add(draft, arch->fp, STEP_SAVED, REGISTER_CFA, -2 * word);
}

// Before it leaves a goroutine's stack for the system stack, the runtime parks the goroutine's
// registers, and the sample carries those.
static void rule_by_parked_registers(const struct site *site, struct rule_draft *draft)
{
    if (is_runtime(site, "morestack")) {
        rule_draft_begin(draft, RULE_STEPS, REGISTER_PARKED_SP, 0);
        rule_draft_add(draft, site->arch->return_address, STEP_VALUE, REGISTER_PARKED_PC, 0);
    } else {
        rule_draft_begin(draft, RULE_STEPS, REGISTER_PARKED_SP, site->arch->word_size);
        rule_draft_add(draft, site->arch->return_address, STEP_SAVED, REGISTER_PARKED_SP, 0);
    }
    rule_draft_add(draft, site->arch->fp, STEP_LOST, 0, 0);
}

enum whereabouts {
    ON_CALLERS_STACK,
    ON_SYSTEM_STACK,
    ON_UNKNOWN_STACK
};

// For the runtime's switches that keep no frame pointer. systemstack and asmcgocall may be called
// on the system stack too, and the parked registers are then those of an outer switch.
static enum whereabouts whereabouts_without_frame(const struct site *site)
{
    if (site->arch->machine != EM_X86_64)
        return ON_UNKNOWN_STACK;
    if (is_runtime(site, "morestack"))
        return ON_SYSTEM_STACK;
    uint64_t leave = NOWHERE, back = NOWHERE;
    bool is_systemstack = is_runtime(site, "systemstack");
    if (is_systemstack) {
        leave = FIND_CODE(site, "\x48\x89\xdc", SIZE_MAX);    // mov %rbx, %rsp
        back = FIND_CODE(site, "\x48\x8b\x60\x38", SIZE_MAX); // mov 56(%rax), %rsp
    } else if (is_runtime(site, "asmcgocall")) {
        leave = FIND_CODE(site, "\x48\x8b\x66\x38", SIZE_MAX); // mov 56(%rsi), %rsp
        back = FIND_CODE(site, "\x48\x89\xf4", SIZE_MAX);      // mov %rsi, %rsp
    }
    if (leave == NOWHERE || back == NOWHERE)
        return ON_UNKNOWN_STACK;
    if (site->address <= leave)
        return ON_CALLERS_STACK;
    if (site->address <= back)
        return ON_SYSTEM_STACK;
    // asmcgocall ends in a path that realigns the stack which it was called on.
    return is_systemstack ? ON_CALLERS_STACK : ON_UNKNOWN_STACK;
}

static void rule_by_frame_pointer(const struct arch *arch, struct rule_draft *draft)
{
    rule_draft_begin(draft, RULE_STEPS, arch->fp, 2 * arch->word_size);
    rule_draft_add(draft, arch->return_address, STEP_SAVED, REGISTER_CFA, -arch->word_size);
    rule_draft_add(draft, arch->fp, STEP_SAVED, REGISTER_CFA, -2 * arch->word_size);
}

// In a function that moves the stack pointer as it likes.
static void rule_across_stacks(const struct site *site, struct rule_draft *draft)
{
    uint64_t setup = find_frame_pointer_setup(site);
    draft->start = site->address;
    draft->end = site->address + 1;
    enum whereabouts whereabouts = ON_UNKNOWN_STACK;
    if (setup == NOWHERE)
        whereabouts = whereabouts_without_frame(site);
    else if (!site->frame_size || site->address <= setup || follows_frame_pointer_restore(site))
        whereabouts = ON_CALLERS_STACK;

    if (whereabouts == ON_CALLERS_STACK) {
        rule_by_frame_size(site, draft);
        return;
    }
    if (setup != NOWHERE)
        rule_by_frame_pointer(site->arch, draft);
    else if (whereabouts == ON_SYSTEM_STACK)
        rule_by_parked_registers(site, draft);
    else
        rule_draft_only(draft, RULE_BAD);
    draft->rule.switches_stack = true;
}

bool go_find_rule(const struct go_table *table, const struct elf_file *file,
                  const struct arch *arch, uint64_t address, struct rule_draft *draft)
{
    struct site site = {.arch = arch, .address = address};
    // The way back from a signal handler is found in its code, as in C.
    if (!go_table_find(table, address, &site.function) ||
        text_after(site.function.name, "runtime.sigreturn")) {
        draft->end = site.function.end;
        return false;
    }
    site.frame_size =
        go_table_frame_size(table, &site.function, address, &draft->start, &draft->end);
    if (site.frame_size < 0)
        return false;
    site.code = elf_file_at_address(file, site.function.start);
    site.code = reader_slice(&site.code, site.function.end - site.function.start);

    // The scheduler runs below mcall, for no goroutine in particular.
    if ((site.function.flags & GO_TOP_FRAME && !is_runtime(&site, "sigtramp")) ||
        is_runtime(&site, "mcall"))
        rule_draft_only(draft, RULE_ROOT);
    else if (site.function.flags & GO_WRITES_SP)
        rule_across_stacks(&site, draft);
    else
        rule_by_frame_size(&site, draft);
    if (draft->rule.kind >= RULE_STEPS)
        lose_registers(arch, draft);
    return true;
}
