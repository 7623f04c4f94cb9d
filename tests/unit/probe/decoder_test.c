#include "unit.h"

#include "probe/decoder.h"

#define DECODE(bytes) decode(bytes, sizeof(bytes) - 1)

static struct instruction decode(const char *bytes, size_t size)
{
    struct instruction instruction;
    assert_true(decoder_read(&arch_x86_64, reader_of(bytes, size), 0x1000, &instruction));
    assert_int_equal(instruction.size, size);
    return instruction;
}

static void instructions_that_a_probe_would_miss_or_break_are_avoided(UNUSED void **state)
{
    assert_false(DECODE("\xf0\xff\x00").is_probeable);                             // lock incl
    assert_false(DECODE("\xc5\xfe\x7f\x07").is_probeable);                         // vmovdqu
    assert_false(DECODE("\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00").is_probeable); // cs nopw
    assert_false(DECODE("\x0f\x1f\x44\x00\x00").is_probeable);                     // nopl
    assert_false(DECODE("\x3e\xff\xe0").is_probeable);                             // notrack jmp
    assert_false(DECODE("\x0f\x05").is_probeable);                                 // syscall
    assert_false(DECODE("\xf3\xaa").is_probeable);                                 // rep stos
    assert_true(DECODE("\xf3\xc3").is_probeable);                                  // rep ret
    assert_true(DECODE("\xf3\x0f\x1e\xfa").is_probeable);                          // endbr64
}

static void control_flow_and_stores_are_told(UNUSED void **state)
{
    assert_int_equal(DECODE("\x75\x10").kind, INSTRUCTION_BRANCH);
    assert_int_equal(DECODE("\x75\x10").target, 0x1012);
    assert_int_equal(DECODE("\xff\xe0").kind, INSTRUCTION_INDIRECT_JUMP);
    assert_int_equal(DECODE("\xff\xd0").kind, INSTRUCTION_CALL);
    assert_true(DECODE("\x89\x07").writes_memory);      // mov %eax,(%rdi)
    assert_true(DECODE("\xff\x07").writes_memory);      // incl (%rdi)
    assert_false(DECODE("\x39\x07").writes_memory);     // cmp %eax,(%rdi)
    assert_false(DECODE("\x89\x04\x24").writes_memory); // a spill
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_that_a_probe_would_miss_or_break_are_avoided),
        cmocka_unit_test(control_flow_and_stores_are_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
