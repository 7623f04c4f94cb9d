#include "rules/signal_return.h"

#include <elf.h>

// The DWARF number of each word in the kernel's struct sigcontext, from the first that has one.
#define SKIPPED 0xff
static const uint8_t order_x86_64[] = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};
static const uint8_t order_i386[] = {7, 6, 5, 4, 3, 2, 1, 0, SKIPPED, SKIPPED, 8};
static const uint8_t order_arm64[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                      11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                      22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32};

#define CODE(literal) .code = (literal), .code_size = sizeof(literal) - 1
#define ORDER(array) .order = (array), .order_size = ARRAY_SIZE(array)

static const struct trampoline {
    const char *code;
    const uint8_t *order;
    uint16_t machine;
    uint16_t offset; // from the stack pointer to the first of those words
    uint8_t code_size, order_size;
    uint8_t rule_size; // if less than the code's
} trampolines[] = {
    // rt_sigreturn
    {CODE("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), ORDER(order_x86_64), .machine = EM_X86_64,
     .offset = 40},
    {CODE("\xb8\x0f\0\0\0\x0f\x05"), ORDER(order_x86_64), .machine = EM_X86_64, .offset = 40},
    {CODE("\xb8\xad\0\0\0\xcd\x80"), ORDER(order_i386), .machine = EM_386, .offset = 176},
    {CODE("\x68\x11\x80\xd2\x01\0\0\xd4"), ORDER(order_arm64), .machine = EM_AARCH64,
     .offset = 312},
    // i386's sigreturn, before and after it pops the signal's number
    {CODE("\x58\xb8\x77\0\0\0\xcd\x80"), ORDER(order_i386), .machine = EM_386, .offset = 20,
     .rule_size = 1},
    {CODE("\xb8\x77\0\0\0\xcd\x80"), ORDER(order_i386), .machine = EM_386, .offset = 16},
};

static void make_rule(const struct trampoline *trampoline, const struct arch *arch,
                      struct rule_draft *draft)
{
    const uint8_t *sp = memchr(trampoline->order, arch->sp, trampoline->order_size);
    rule_draft_only(draft, RULE_SIGNAL_STEPS);
    rule_draft_add(draft, REGISTER_CFA, STEP_SAVED, arch->sp,
                   trampoline->offset + (sp - trampoline->order) * arch->word_size);
    for (uint8_t i = 0; i < trampoline->order_size; i++) {
        if (trampoline->order[i] != SKIPPED)
            rule_draft_add(draft, trampoline->order[i], STEP_SAVED, arch->sp,
                           trampoline->offset + i * arch->word_size);
    }
}

size_t signal_return_rule(const struct arch *arch, struct reader code, struct rule_draft *draft)
{
    for (const struct trampoline *row = trampolines; row < trampolines + ARRAY_SIZE(trampolines);
         row++) {
        if (row->machine == arch->machine && reader_left(&code) >= row->code_size &&
            code.data[code.position] == (uint8_t)*row->code &&
            !memcmp(code.data + code.position, row->code, row->code_size)) {
            make_rule(row, arch, draft);
            return row->rule_size ?: row->code_size;
        }
    }
    return 0;
}
