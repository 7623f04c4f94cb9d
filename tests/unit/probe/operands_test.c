#include "unit.h"

#include <elf.h>

#include "probe/operands.h"

// As in struct pt_regs.
enum {
    R12 = 3,
    RBP = 4,
    RAX = 10,
    RSI = 13,
    RDI = 14,
    RSP = 19,
    NONE = NO_REGISTER
};

static void assert_operand(uint16_t machine, const char *text, struct operand expected)
{
    struct operand found;
    assert_true(operands_parse(text, machine, &found, 1));
    assert_int_equal(found.offset, expected.offset);
    assert_int_equal(found.base, expected.base);
    assert_int_equal(found.index, expected.index);
    assert_int_equal(found.scale, expected.scale);
    assert_int_equal(found.size, expected.size);
    assert_int_equal(found.is_in_memory, expected.is_in_memory);
}

static void x86_has_registers_constants_and_memory(UNUSED void **state)
{
    assert_operand(EM_X86_64, "8@%rdi", (struct operand){0, RDI, NONE, 0, 8, false});
    assert_operand(EM_X86_64, "-4@%r12d 8@%rax", (struct operand){0, R12, NONE, 0, 4, false});
    assert_operand(EM_X86_64, "1@%sil", (struct operand){0, RSI, NONE, 0, 1, false});
    assert_operand(EM_X86_64, "4@$524288", (struct operand){524288, NONE, NONE, 0, 4, false});
    assert_operand(EM_X86_64, "8@-24(%rbp)", (struct operand){-24, RBP, NONE, 0, 8, true});
    assert_operand(EM_X86_64, "8@(%rsp)", (struct operand){0, RSP, NONE, 0, 8, true});
    assert_operand(EM_X86_64, "8@0x10(%rdi,%rax,8)", (struct operand){16, RDI, RAX, 3, 8, true});
    assert_operand(EM_X86_64, "2@8(,%rax,2)", (struct operand){8, NONE, RAX, 1, 2, true});
}

static void so_has_arm64(UNUSED void **state)
{
    assert_operand(EM_AARCH64, "8@x19", (struct operand){0, 19, NONE, 0, 8, false});
    assert_operand(EM_AARCH64, "-4@w2", (struct operand){0, 2, NONE, 0, 4, false});
    assert_operand(EM_AARCH64, "8@xzr", (struct operand){0, NONE, NONE, 0, 8, false});
    assert_operand(EM_AARCH64, "4@64", (struct operand){64, NONE, NONE, 0, 4, false});
    assert_operand(EM_AARCH64, "8@[x1]", (struct operand){0, 1, NONE, 0, 8, true});
    assert_operand(EM_AARCH64, "8@[x29, #-8]", (struct operand){-8, 29, NONE, 0, 8, true});
    assert_operand(EM_AARCH64, "8@[x1, x2]", (struct operand){0, 1, 2, 0, 8, true});
    struct operand three[3];
    assert_true(operands_parse("8@[sp, 16] 8@x1 8@[sp, 24]", EM_AARCH64, three, 3));
    assert_true(three[0].base == 31 && three[1].base == 1 && three[2].offset == 24);
}

static void what_cannot_be_read_is_refused(UNUSED void **state)
{
    const char *const wrong[] = {
        "",      "8@",       "%rdi",       "3@%rdi",       "8@%rip",           "8@%xmm0",
        "8@%ah", "8@8(%rdi", "8@%fs:8",    "8@size(%rip)", "8@(%rdi,%rax,3)",  "8@%rdi,",
        "8@x31", "8@x-1",    "8@[x1, 8]!", "8@[x1",        "8@[x1, x2, lsl 3]"};
    struct operand operands[2];
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
        assert_false(operands_parse(wrong[i], EM_X86_64, operands, 1));
        assert_false(operands_parse(wrong[i], EM_AARCH64, operands, 1));
    }
    assert_false(operands_parse("8@%rdi", EM_X86_64, operands, 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_has_registers_constants_and_memory),
        cmocka_unit_test(so_has_arm64),
        cmocka_unit_test(what_cannot_be_read_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
