#include "probe/operands.h"

#include <ctype.h>
#include <elf.h>
#include <stdlib.h>

#include "base/text.h"

#define ARM64_SP 31

// In the order of struct pt_regs, with the names of their low parts.
static const char *const X86_REGISTERS[][4] = {
    {"r15", "r15d", "r15w", "r15b"}, {"r14", "r14d", "r14w", "r14b"},
    {"r13", "r13d", "r13w", "r13b"}, {"r12", "r12d", "r12w", "r12b"},
    {"rbp", "ebp", "bp", "bpl"},     {"rbx", "ebx", "bx", "bl"},
    {"r11", "r11d", "r11w", "r11b"}, {"r10", "r10d", "r10w", "r10b"},
    {"r9", "r9d", "r9w", "r9b"},     {"r8", "r8d", "r8w", "r8b"},
    {"rax", "eax", "ax", "al"},      {"rcx", "ecx", "cx", "cl"},
    {"rdx", "edx", "dx", "dl"},      {"rsi", "esi", "si", "sil"},
    {"rdi", "edi", "di", "dil"},     [19] = {"rsp", "esp", "sp", "spl"},
};

// Each of these moves past what it takes, and returns whether that was there.

static bool take(const char **text, const char *word)
{
    const char *rest = text_after(*text, word);
    *text = rest ?: *text;
    return rest;
}

static bool take_number(const char **text, __s64 *number)
{
    if (!isdigit((uint8_t)(*text)[**text == '-']))
        return false;
    *number = (__s64)strtoull(*text, (char **)text, 0);
    return true;
}

static bool take_x86_register(const char **text, __u8 *index)
{
    for (size_t i = 0; **text == '%' && i < ARRAY_SIZE(X86_REGISTERS); i++) {
        for (size_t part = 0; part < ARRAY_SIZE(*X86_REGISTERS) && X86_REGISTERS[i][0]; part++) {
            const char *rest = text_after(*text + 1, X86_REGISTERS[i][part]);
            if (rest && !isalnum((uint8_t)*rest)) {
                *text = rest;
                *index = i;
                return true;
            }
        }
    }
    return false;
}

// $5, %rdi, or -8(%rbp,%rax,4) with any of its parts.
static bool take_x86_place(const char **text, struct operand *operand)
{
    if (take(text, "$"))
        return take_number(text, &operand->offset);
    if (take_x86_register(text, &operand->base))
        return true;
    operand->is_in_memory = true;
    take_number(text, &operand->offset);
    if (!take(text, "("))
        return false;
    take_x86_register(text, &operand->base);
    __s64 factor = 1;
    if (take(text, ",") && (!take_x86_register(text, &operand->index) ||
                            (take(text, ",") && !take_number(text, &factor))))
        return false;
    if (factor != 1 && factor != 2 && factor != 4 && factor != 8)
        return false;
    operand->scale = __builtin_ctzll(factor);
    return take(text, ")");
}

static bool take_arm64_register(const char **text, __u8 *index)
{
    __s64 number = ARM64_SP;
    if (take(text, "xzr") || take(text, "wzr"))
        return true;
    if (!take(text, "sp") && (!(take(text, "x") || take(text, "w")) ||
                              !take_number(text, &number) || number < 0 || number >= ARM64_SP))
        return false;
    *index = number;
    return true;
}

static bool take_arm64_number(const char **text, __s64 *number)
{
    take(text, "#");
    return take_number(text, number);
}

// 5, x0, [x1], [sp, 16] or [x1, x2].
static bool take_arm64_place(const char **text, struct operand *operand)
{
    if (!take(text, "["))
        return take_arm64_number(text, &operand->offset) ||
               take_arm64_register(text, &operand->base);
    operand->is_in_memory = true;
    if (!take_arm64_register(text, &operand->base))
        return false;
    if ((take(text, ", ") || take(text, ",")) && !take_arm64_number(text, &operand->offset) &&
        !take_arm64_register(text, &operand->index))
        return false;
    return take(text, "]");
}

bool operands_parse(const char *text, uint16_t machine, struct operand *operands, size_t count)
{
    for (struct operand *operand = operands; operand < operands + count; operand++) {
        *operand = (struct operand){.base = NO_REGISTER, .index = NO_REGISTER};
        // A sign means nothing for a pointer or a size.
        take(&text, "-");
        __s64 size;
        if (!take_number(&text, &size) || (size != 1 && size != 2 && size != 4 && size != 8) ||
            !take(&text, "@") ||
            !(machine == EM_X86_64 ? take_x86_place : take_arm64_place)(&text, operand) ||
            (*text && !take(&text, " ")))
            return false;
        operand->size = size;
    }
    return true;
}
