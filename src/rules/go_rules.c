#include "rules/go_rules.h"

#include "base/text.h"
#include "rules/go_switches.h"

// A check for room on the stack comes before the frame is made.
#define MAX_PROLOGUE_SIZE 96
// What arm64's signal handler pushes before a call that it injects: the link register.
#define INJECTED_FRAME_SIZE 16
// Bounds the time for one rule, whatever size a file claims for a function.
#define MAX_CALL_SEARCH 1024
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

// The address of the first such bytes from the address `from` on, among the function's first
// `limit`.
static uint64_t find_code(const struct site *site, struct code code, uint64_t from, size_t limit)
{
    size_t length = MIN(reader_left(&site->code), limit), skipped = from - site->function.start;
    const uint8_t *hit = skipped < length ? memmem(site->code.data + skipped, length - skipped,
                                                   code.bytes, code.size)
                                          : NULL;
    return hit ? site->function.start + (hit - site->code.data) : NOWHERE;
}
#define FIND_CODE(site, literal, limit)                                                            \
    find_code(site, (struct code)CODE(literal), (site)->function.start, limit)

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

static bool has_step_for(const struct rule_draft *draft, uint8_t target)
{
    for (size_t i = 1; i < draft->rule.step_count; i++) {
        if (draft->steps[i].target == target)
            return true;
    }
    return false;
}

// Go code saves no registers for its caller.
static void lose_registers(const struct arch *arch, struct rule_draft *draft)
{
    for (uint8_t i = 0; i < arch->register_count; i++) {
        if (arch->callee_saved >> i & 1 && i != arch->fp && !has_step_for(draft, i))
            rule_draft_add(draft, i, STEP_LOST, 0, 0);
    }
}

// From the stack pointer to the caller's.
static int32_t cfa_offset(const struct site *site)
{
    return site->frame_size + (site->arch->has_link_register ? 0 : site->arch->word_size);
}

// On arm64, how far below the CFA the link register was saved. Assembly may push more after that.
static int32_t link_register_depth(const struct site *site)
{
    struct reader code = site->code;
    uint32_t first = reader_u32(&code);
    bool is_push = (first & 0xfff00fff) == 0xf8100ffe; // str x30, [sp, #-N]!
    return is_push ? 512 - (int32_t)(first >> 12 & 511) : site->frame_size;
}

// For a frame whose stack pointer is `base` plus `offset`.
static void rule_by_frame_size(const struct site *site, uint8_t base, int32_t offset,
                               struct rule_draft *draft)
{
    const struct arch *arch = site->arch;
    int32_t size = site->frame_size, word = arch->word_size;
    rule_draft_begin(draft, RULE_STEPS, base, offset + cfa_offset(site));
    if (size || !arch->has_link_register)
        rule_draft_add(draft, arch->return_address, STEP_SAVED, REGISTER_CFA,
                       arch->has_link_register ? -link_register_depth(site) : -word);
    uint64_t setup = find_frame_pointer_setup(site);
    cut_range(draft, site->address, setup);
    if ((size || base != arch->sp) && setup == NOWHERE)
        rule_draft_add(draft, arch->fp, STEP_LOST, 0, 0);
    else if (size && site->address >= setup)
        rule_draft_add(draft, arch->fp, STEP_SAVED, REGISTER_CFA, -2 * word);
}

// A signal handler makes it look as if the interrupted instruction had called this function.
static void rule_in_injected_call(const struct site *site, struct rule_draft *draft)
{
    const struct arch *arch = site->arch;
    int32_t size = site->frame_size;
    if (!arch->has_link_register) {
        rule_by_frame_size(site, arch->sp, 0, draft);
        draft->rule.kind = RULE_SIGNAL_STEPS;
        return;
    }
    rule_draft_begin(draft, RULE_SIGNAL_STEPS, arch->sp, size + INJECTED_FRAME_SIZE);
    rule_draft_add(draft, arch->fp, STEP_LOST, 0, 0);
    rule_draft_add(draft, arch->return_address, STEP_SAVED, arch->sp, size);
    rule_draft_add(draft, arch->register_count, size ? STEP_SAVED : STEP_VALUE,
                   size ? arch->sp : arch->return_address, 0);
}

// C calls Go through crosscall2, which saves C's registers and has no Go frame on arm64.
static void rule_in_call_from_c(const struct site *site, struct rule_draft *draft)
{
    const struct arch *arch = site->arch;
    uint64_t saved = NOWHERE, restored = NOWHERE;
    int32_t slot = 0, frame_record = 0;
    if (arch->machine == EM_X86_64) {
        saved = FIND_CODE(site, "\x48\x83\xec\x18", SIZE_MAX);    // sub $24, %rsp
        restored = FIND_CODE(site, "\x48\x83\xc4\x18", SIZE_MAX); // add $24, %rsp
        slot = 24;
    } else if (arch->machine == EM_AARCH64) {
        uint64_t pair = FIND_CODE(site, "\xfd\x7b\x0b\xa9", SIZE_MAX); // stp x29, x30, [sp, #176]
        saved = MIN(pair, FIND_CODE(site, "\xfe\x3f\x00\xf9", SIZE_MAX)); // Go 1.18's str x30
        slot = 32;
        frame_record = saved == pair ? 176 : 112;
    }
    draft->start = site->address;
    draft->end = site->address + 1;
    bool has_saved = site->frame_size && saved != NOWHERE && site->address >= saved + 4 &&
                     site->address <= restored;
    if (!arch->has_link_register) {
        rule_by_frame_size(site, arch->sp, 0, draft);
    } else if (saved == NOWHERE) {
        rule_draft_only(draft, RULE_BAD);
    } else {
        rule_draft_begin(draft, RULE_STEPS, arch->sp, site->frame_size);
        for (int i = 0; has_saved && i < 2; i++)
            rule_draft_add(draft, arch->fp + i, STEP_SAVED, arch->sp, frame_record + 8 * i);
    }
    for (uint8_t i = 0; has_saved && i < arch->register_count; i++) {
        if (arch->callee_saved >> i & 1 && i != arch->fp) {
            rule_draft_add(draft, i, STEP_SAVED, arch->sp, slot);
            slot += arch->word_size;
        }
    }
}

// morestack is called before its caller has a frame, and parks that one's registers.
static void rule_in_morestack(const struct arch *arch, struct rule_draft *draft)
{
    rule_draft_begin(draft, arch->has_link_register ? RULE_SIGNAL_STEPS : RULE_STEPS,
                     REGISTER_PARKED_SP, 0);
    rule_draft_add(draft, arch->fp, STEP_LOST, 0, 0);
    rule_draft_add(draft, arch->return_address, STEP_VALUE,
                   arch->has_link_register ? REGISTER_PARKED_LINK : REGISTER_PARKED_PC, 0);
    if (arch->has_link_register)
        rule_draft_add(draft, arch->register_count, STEP_VALUE, REGISTER_PARKED_PC,
                       -arch->instruction_alignment);
}

static void rule_by_frame_pointer(const struct arch *arch, struct rule_draft *draft)
{
    rule_draft_begin(draft, RULE_STEPS, arch->fp, 2 * arch->word_size);
    rule_draft_add(draft, arch->return_address, STEP_SAVED, REGISTER_CFA, -arch->word_size);
    rule_draft_add(draft, arch->fp, STEP_SAVED, REGISTER_CFA, -2 * arch->word_size);
}

static void rule_in_stretch(const struct site *site, const struct go_stretch *stretch,
                            struct rule_draft *draft)
{
    const struct arch *arch = site->arch;
    switch (stretch->frame) {
    case GO_FRAME_AT_REGISTER:
        rule_by_frame_size(site, stretch->base, stretch->offset, draft);
        break;
    case GO_FRAME_OF_CALLBACK:
        rule_by_frame_size(site, stretch->base, 0, draft);
        rule_draft_add(draft, REGISTER_SYSTEM_SP, STEP_SAVED, stretch->base, stretch->offset);
        // The frame has a twin on the goroutine's stack, just below where that was parked.
        if (stretch->base != arch->sp)
            rule_draft_add(draft, REGISTER_PARKED_SP, STEP_VALUE, arch->sp, cfa_offset(site));
        break;
    case GO_FRAME_OF_MORESTACK:
        rule_in_morestack(arch, draft);
        break;
    case GO_FRAME_OF_NEW_THREAD:
        rule_draft_only(draft, RULE_ROOT);
        break;
    case GO_FRAME_FREED:
        rule_draft_begin(draft, RULE_STEPS, arch->sp, 0);
        break;
    case GO_FRAME_AT_FRAME_POINTER:
        if (find_frame_pointer_setup(site) == NOWHERE)
            rule_draft_only(draft, RULE_BAD);
        else
            rule_by_frame_pointer(arch, draft);
        break;
    }
}

// Returns whether the function is one whose stretches are known, and the one that holds the
// address.
static bool find_stretch(const struct site *site, const struct go_stretch **found)
{
    uint64_t from = site->function.start;
    bool is_known = false;
    for (const struct go_stretch *stretch = go_stretches; stretch->machine; stretch++) {
        if (stretch->machine != site->arch->machine || !is_runtime(site, stretch->function))
            continue;
        uint64_t after = find_code(site, stretch->after, from, SIZE_MAX);
        if (after == NOWHERE)
            return false;
        from = stretch->through.size ? find_code(site, stretch->through, after + 1, SIZE_MAX)
                                     : site->function.end;
        if (from == NOWHERE)
            return false;
        if (site->address > after && site->address <= from)
            *found = stretch;
        is_known = true;
    }
    return is_known;
}

// In a function that moves the stack pointer as it likes.
static void rule_across_stacks(const struct site *site, struct rule_draft *draft)
{
    static const struct go_stretch unknown = {.frame = GO_FRAME_AT_FRAME_POINTER};
    draft->start = site->address;
    draft->end = site->address + 1;
    const struct go_stretch *stretch = NULL;
    if (!find_stretch(site, &stretch)) {
        uint64_t setup = find_frame_pointer_setup(site);
        bool is_outside_body = setup != NOWHERE && (!site->frame_size || site->address <= setup ||
                                                    follows_frame_pointer_restore(site));
        stretch = is_outside_body ? NULL : &unknown;
    }
    if (stretch)
        rule_in_stretch(site, stretch, draft);
    else
        rule_by_frame_size(site, site->arch->sp, 0, draft);
    draft->rule.switches_stack = stretch != NULL;
}

// Of the direct call that ends before an address, or NOWHERE.
static uint64_t call_target(const struct site *site, uint64_t end)
{
    bool is_arm64 = site->arch->machine == EM_AARCH64;
    struct reader call = reader_at(&site->code, end - site->function.start - (is_arm64 ? 4 : 5));
    if (!is_arm64)
        return reader_u8(&call) == 0xe8 ? end + (int32_t)reader_u32(&call) : NOWHERE;
    uint32_t word = reader_u32(&call);
    return end % 4 == 0 && word >> 26 == 0x25 ? end - 4 + ((int32_t)(word << 6) >> 4) : NOWHERE;
}

// newstack also preempts. The scheduler then runs below it for no goroutine, or for the next one.
static void end_at_scheduler(const struct go_table *table, const struct site *site,
                             struct rule_draft *draft)
{
    draft->end = MIN(draft->end, site->address + MAX_CALL_SEARCH);
    for (uint64_t last = site->address; last < draft->end; last++) {
        struct site callee;
        if (!go_table_find(table, call_target(site, last + 1), &callee.function) ||
            !(is_runtime(&callee, "gopreempt_m") || is_runtime(&callee, "goschedImpl") ||
              is_runtime(&callee, "preemptPark")))
            continue;
        draft->start = site->address;
        draft->end = MAX(last, site->address + 1);
        if (last == site->address)
            rule_draft_only(draft, RULE_ROOT);
    }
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

    // The scheduler runs below mcall, for no goroutine in particular, and ends in gogo.
    if ((site.function.flags & GO_TOP_FRAME && !is_runtime(&site, "sigtramp")) ||
        is_runtime(&site, "mcall") || text_equal(site.function.name, "gogo"))
        rule_draft_only(draft, RULE_ROOT);
    else if (is_runtime(&site, "asyncPreempt") || is_runtime(&site, "sigpanic"))
        rule_in_injected_call(&site, draft);
    else if (text_equal(site.function.name, "crosscall2"))
        rule_in_call_from_c(&site, draft);
    else if (site.function.flags & GO_WRITES_SP)
        rule_across_stacks(&site, draft);
    else
        rule_by_frame_size(&site, arch->sp, 0, draft);
    if (is_runtime(&site, "newstack"))
        end_at_scheduler(table, &site, draft);
    if (draft->rule.kind >= RULE_STEPS)
        lose_registers(arch, draft);
    return true;
}
