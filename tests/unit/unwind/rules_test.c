#include "unit.h"

#include <dwarf.h>

#include "unwind/step.h"

#define STACK 0x10000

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
        cmocka_unit_test(a_hole_in_the_stack_is_unknown_and_not_zero),
        cmocka_unit_test(a_plain_rule_gives_the_same_caller_the_quick_way),
        cmocka_unit_test(an_expression_fails_on_what_it_cannot_know),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
