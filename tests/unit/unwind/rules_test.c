#include "unit.h"

#include <dwarf.h>

#include "unwind/step.h"

#define STACK 0x10000

static struct rule_draft rule_for(const struct arch *arch, const char *code, size_t size,
                                  size_t position, bool is_stub)
{
    struct bare_code bare = {.bytes = {(const uint8_t *)code, size, position, false},
                             .function_start = is_stub ? SIZE_MAX : 0,
                             .stubs_start = is_stub ? 0 : SIZE_MAX};
    struct rule_draft draft = {0};
    arch->rule_from_code(&bare, &draft);
    return draft;
}

static struct rule_draft rule_at(const char *code, size_t size, size_t position, bool is_stub)
{
    return rule_for(&arch_x86_64, code, size, position, is_stub);
}

static void each_push_in_a_plt_moves_the_return_address(UNUSED void **state)
{
    static const char lld[] = "\xff\x35\0\0\0\0\xff\x25\0\0\0\0\x0f\x1f\x40\0"
                              "\xff\x25\0\0\0\0\x68\0\0\0\0\xe9\0\0\0\0";
    const int expected[][2] = {{0, 16}, {6, 24}, {16, 8}, {22, 8}, {27, 16}};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_int_equal(rule_at(lld, sizeof(lld), expected[i][0], true).steps[0].offset,
                         expected[i][1]);
}

static void a_frame_pointer_is_trusted_only_between_prologue_and_epilogue(UNUSED void **state)
{
    static const char code[] = "\x55\x48\x89\xe5\x90\x5d\x90\xc3";
    assert_int_equal(rule_at(code, sizeof(code), 0, false).steps[0].offset, 8);
    assert_int_equal(rule_at(code, sizeof(code), 1, false).steps[0].base, arch_x86_64.sp);
    assert_int_equal(rule_at(code, sizeof(code), 4, false).steps[0].base, arch_x86_64.fp);
    assert_false(rule_at(code, sizeof(code), 4, false).rule.may_be_returning);
    assert_true(rule_at(code, sizeof(code), 6, false).rule.may_be_returning);
    assert_int_equal(rule_at(code, sizeof(code), 7, false).steps[0].offset, 8);
}

static void clearing_registers_is_part_of_the_return(UNUSED void **state)
{
    static const char code[] = "\x55\x89\xe5\xc9\x31\xd2\x31\xc9\xc3";
    assert_int_equal(rule_for(&arch_i386, code, sizeof(code), 3, false).steps[0].base,
                     arch_i386.fp);
    for (size_t position = 4; position <= 8; position += 2) {
        struct rule_draft draft = rule_for(&arch_i386, code, sizeof(code), position, false);
        assert_int_equal(draft.steps[0].base, arch_i386.sp);
        assert_int_equal(draft.steps[0].offset, 4);
    }
}

// As the vdso of Debian's kernels does.
static void an_i386_function_may_find_its_address_before_its_prologue(UNUSED void **state)
{
    static const char code[] = "\xe8\x10\0\0\0\x05\0\0\0\0" // call thunk; add $0, %eax
                               "\x55\x89\xe5\x8b\x5d\xd8"   // prologue; mov -40(%ebp), %ebx
                               "\x90\x5d\xc3\x90\x90"       // nop; epilogue; more of the body
                               "\x8b\x04\x24\xc3";          // the thunk
    const uint8_t sp = arch_i386.sp, fp = arch_i386.fp;
    const int expected[][3] = {{4, sp, 4},  {5, sp, 4},  {11, sp, 8}, {16, fp, 8},
                               {18, sp, 4}, {19, fp, 8}, {21, sp, 4}};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        struct rule_draft draft = rule_for(&arch_i386, code, sizeof(code), expected[i][0], false);
        assert_int_equal(draft.rule.kind, RULE_STEPS);
        assert_int_equal(draft.steps[0].base, expected[i][1]);
        assert_int_equal(draft.steps[0].offset, expected[i][2]);
    }
}

static void a_call_is_known_by_each_of_its_encodings(UNUSED void **state)
{
    static const struct {
        char code[9];
        bool is_call;
    } cases[] = {
        {"\x90\x90\x90\xe8\1\2\3\4", true},         {"\x90\x90\x90\xe8\1\xff\xff\xff", true},
        {"\x90\x90\x90\x90\x90\x90\xff\xd0", true}, {"\x90\x90\xff\x15\1\2\3\4", true},
        {"\x90\xff\x94\x24\1\2\3\4", true},         {"\x90\x90\x90\x90\x90\x90\xff\xe0", false},
        {"\x90\x90\x90\xe9\1\2\3\4", false},        {"\x90\x90\xe8\1\2\3\4\xc3", false},
    };
    // Also where the file starts just before it.
    for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
        size_t size = 8 - i % 2;
        struct reader code = reader_of(cases[i / 2].code + i % 2, size);
        reader_seek(&code, size);
        assert_int_equal(arch_x86_64.follows_call(&code), cases[i / 2].is_call);
    }
}

static void a_hole_in_the_stack_is_unknown_and_not_zero(UNUSED void **state)
{
    static const uint8_t chunks[2 * STACK_CHUNK_SIZE] = {42};
    struct stack_memory memory = {
        .parts = {{STACK, 2}}, .chunks = chunks, .missing_chunks = (__u64[]){2}};
    uint64_t value;
    assert_int_equal(stack_memory_read(&memory, STACK, 8, &value), STACK_WHOLE);
    assert_int_equal(value, 42);
    assert_int_equal(stack_memory_read(&memory, STACK + 1020, 8, &value), STACK_UNREADABLE);
    assert_int_equal(stack_memory_read(&memory, STACK + 2044, 8, &value), STACK_BEYOND_COPY);
    assert_int_equal(stack_memory_read(&memory, STACK - 1, 8, &value), STACK_BEYOND_COPY);
}

static void a_plain_rule_gives_the_same_caller_the_quick_way(UNUSED void **state)
{
    static uint64_t words[3 * STACK_CHUNK_SIZE / 8];
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        words[i] = ~i;
    struct stack_memory memory = {
        .parts = {{STACK, 3}}, .chunks = (uint8_t *)words, .missing_chunks = (__u64[]){2}};
    static const struct arch *const architectures[] = {&arch_x86_64, &arch_arm64, &arch_i386};
    for (size_t i = 0; i < ARRAY_SIZE(architectures); i++) {
        const struct arch *arch = architectures[i];
        struct rule_draft slow, quick;
        rule_draft_begin(&slow, RULE_STEPS, arch->sp, 48);
        rule_draft_add(&slow, arch->fp, STEP_SAVED, REGISTER_CFA, -40);
        rule_draft_add(&slow, __builtin_ctzll(arch->callee_saved), STEP_LOST, 0, 0);
        rule_draft_add(&slow, arch->return_address, STEP_SAVED, REGISTER_CFA, -8);
        quick = slow;
        quick.rule.saved_span = rule_saved_span(&quick.rule);
        assert_int_equal(quick.rule.saved_span, 40);
        // Across both ends of the copy, and the hole in its middle.
        for (uint64_t sp = STACK - 64; sp < STACK + sizeof(words); sp += 4) {
            struct frame_state one = {arch, &memory, {.known = (1ULL << arch->register_count) - 1}};
            one.registers.values[arch->sp] = sp;
            struct frame_state other = one;
            assert_int_equal(rule_follow(&quick.rule, &one), rule_follow(&slow.rule, &other));
            assert_memory_equal(&one.registers, &other.registers, sizeof(one.registers));
        }
    }
}

static void an_expression_fails_on_what_it_cannot_know(UNUSED void **state)
{
    struct stack_memory memory = {0};
    struct frame_state frame = {&arch_x86_64, &memory, {.known = 1 << 7, .values[7] = 100}};
    const struct rule_operation sum[] = {
        {DW_OP_breg7, 0, 8}, {DW_OP_lit3, 0, 0}, {DW_OP_plus, 0, 0}};
    uint64_t value;
    assert_int_equal(expression_evaluate(sum, 3, &frame, NULL, &value), STACK_WHOLE);
    assert_int_equal(value, 111);
    assert_int_equal(expression_evaluate(sum + 1, 2, &frame, NULL, &value), STACK_BAD_RULE);
    frame.registers.known = 0;
    assert_int_equal(expression_evaluate(sum, 3, &frame, NULL, &value), STACK_BAD_RULE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_push_in_a_plt_moves_the_return_address),
        cmocka_unit_test(a_frame_pointer_is_trusted_only_between_prologue_and_epilogue),
        cmocka_unit_test(clearing_registers_is_part_of_the_return),
        cmocka_unit_test(an_i386_function_may_find_its_address_before_its_prologue),
        cmocka_unit_test(a_hole_in_the_stack_is_unknown_and_not_zero),
        cmocka_unit_test(a_plain_rule_gives_the_same_caller_the_quick_way),
        cmocka_unit_test(an_expression_fails_on_what_it_cannot_know),
        cmocka_unit_test(a_call_is_known_by_each_of_its_encodings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
