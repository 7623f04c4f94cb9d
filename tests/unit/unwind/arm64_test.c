#include "unit.h"

#include "unwind/arch.h"
#include "unwind/arm64_trace.h"

#define PACIASP 0xd503233f
#define AUTIASP 0xd50323bf
#define PUSH_FRAME_OF_48 0xa9bd7bfd // stp x29, x30, [sp, #-48]!
#define POP_FRAME_OF_48 0xa8c37bfd  // ldp x29, x30, [sp], #48
#define SET_FP 0x910003fd           // mov x29, sp
#define RESET_SP 0x910003bf         // mov sp, x29
#define ALLOCA 0xcb2063ff           // sub sp, sp, x0
#define CALL 0x94000100
#define RET 0xd65f03c0
#define JUMP_TO_X1 0xd61f0020
#define LOOP_FOR_EVER 0x14000000
#define SKIP_TWO_IF_ZERO 0xb4000060 // cbz x0, .+12

static const struct rule_draft *rule_in(const uint32_t *code, size_t count, size_t index)
{
    static struct rule_draft draft;
    struct bare_code bare = {.bytes = reader_of(code, count * sizeof(*code)),
                             .stubs_start = SIZE_MAX};
    bare.bytes.position = index * sizeof(*code);
    rule_draft_only(&draft, RULE_NONE);
    arch_arm64.rule_from_code(&bare, &draft);
    return &draft;
}
#define RULE_AT(code, index) rule_in(code, ARRAY_SIZE(code), index)

static void assert_rule(const struct rule_draft *draft, uint8_t base, int size, bool is_saved)
{
    assert_int_equal(draft->rule.kind, RULE_STEPS);
    assert_int_equal(draft->steps[0].base, base);
    assert_int_equal(draft->steps[0].offset, size);
    const struct rule_step *last = &draft->steps[draft->rule.step_count - 1];
    assert_int_equal(last->target == ARM64_LR, is_saved);
    assert_true(!is_saved || (last->kind == STEP_SAVED && last->base == base && last->offset == 8));
}

static void every_instruction_of_a_function_has_its_rule(UNUSED void **state)
{
    const uint32_t code[] = {PACIASP,  PUSH_FRAME_OF_48, SET_FP,  ALLOCA, CALL,
                             RESET_SP, POP_FRAME_OF_48,  AUTIASP, RET};
    assert_rule(RULE_AT(code, 1), ARM64_SP, 0, false);
    assert_rule(RULE_AT(code, 2), ARM64_SP, 48, true);
    for (size_t i = 3; i <= 5; i++)
        assert_rule(RULE_AT(code, i), ARM64_FP, 48, true);
    assert_rule(RULE_AT(code, 6), ARM64_SP, 48, true);
    assert_rule(RULE_AT(code, 7), ARM64_SP, 0, false);
}

static void a_call_that_never_returns_does_not_borrow_the_next_function(UNUSED void **state)
{
    const uint32_t dead_end[] = {PACIASP, CALL, PUSH_FRAME_OF_48, POP_FRAME_OF_48, RET};
    assert_int_equal(RULE_AT(dead_end, 1)->rule.kind, RULE_BAD);
    const uint32_t other_way[] = {PACIASP, SKIP_TWO_IF_ZERO, CALL, RET, POP_FRAME_OF_48, RET};
    assert_rule(RULE_AT(other_way, 1), ARM64_SP, 48, true);
}

static void without_a_return_only_a_known_prologue_gives_a_rule(UNUSED void **state)
{
    const uint32_t endless[] = {PACIASP, PUSH_FRAME_OF_48, SET_FP, CALL, LOOP_FOR_EVER};
    assert_rule(RULE_AT(endless, 3), ARM64_FP, 48, true);
    const uint32_t frameless[] = {PACIASP, JUMP_TO_X1, RET};
    assert_int_equal(RULE_AT(frameless, 1)->rule.kind, RULE_BAD);
}

static void any_bytes_give_a_valid_rule_or_none(UNUSED void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        uint32_t code[8];
        for (size_t i = 0; i < ARRAY_SIZE(code); i++)
            code[i] = i == 7 ? RET : next_random(&seed);
        const struct rule *rule = &RULE_AT(code, 1)->rule;
        assert_int_equal(rule->operation_count, 0);
        assert_true(rule_is_valid(rule, rule_size(rule)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_instruction_of_a_function_has_its_rule),
        cmocka_unit_test(a_call_that_never_returns_does_not_borrow_the_next_function),
        cmocka_unit_test(without_a_return_only_a_known_prologue_gives_a_rule),
        cmocka_unit_test(any_bytes_give_a_valid_rule_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
