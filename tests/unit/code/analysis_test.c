// Small cases of what real code does. tests/e2e/record/test_derived_rules.py has whole libraries.
#include "code/analysis.h"

#include "code/callees.h"
#include "code/calls.h"
#include "code/trial.h"
#include "unit.h"

#define ADDRESS 0x1000
#define MAX_CODE_SIZE 128
#define NONE (-1)

struct rules {
    const struct arch *arch;
    struct rule_draft at[MAX_CODE_SIZE];
};

static void note_rule(void *context, const struct analyzed_instruction *instruction)
{
    struct rules *rules = context;
    struct rule_draft *draft = &rules->at[instruction->address - ADDRESS];
    rule_draft_only(draft, instruction->starts_thread ? RULE_ROOT : RULE_NONE);
    if (instruction->frame)
        frame_to_rule(instruction->frame, rules->arch, draft);
}

static const struct rule_draft *analyze(const struct arch *arch, const void *code, size_t size)
{
    static struct rules rules;
    rules = (struct rules){.arch = arch};
    struct program program = {.arch = arch, .bytes = reader_of(code, size), .address = ADDRESS};
    CLEANUP(analysis_freep)
    struct analysis *analysis = analysis_new(&program, ADDRESS, ADDRESS + size);
    analysis_visit(analysis, note_rule, &rules);
    return rules.at;
}
#define X86_64(literal) analyze(&arch_x86_64, literal, sizeof(literal) - 1)
#define I386(literal) analyze(&arch_i386, literal, sizeof(literal) - 1)

// Each row is a position, and the base and offset of the CFA there; or NONE.
static void assert_frames(const struct rule_draft *rules, const int (*rows)[3], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct rule_draft *rule = &rules[rows[i][0]];
        bool has_rule = rule->rule.kind == RULE_STEPS;
        int found[] = {rows[i][0], has_rule ? rule->steps[0].base : NONE,
                       has_rule ? rule->steps[0].offset : 0};
        if (memcmp(found, rows[i], sizeof(found)) != 0)
            fail_msg("at %d the CFA is r%d%+d", found[0], found[1], found[2]);
    }
}
#define ASSERT_FRAMES(rules, ...)                                                                  \
    assert_frames(rules, (const int[][3]){__VA_ARGS__},                                            \
                  sizeof((const int[][3]){__VA_ARGS__}) / sizeof(int[3]))

static struct rule_step step_of(const struct rule_draft *draft, uint8_t target)
{
    for (size_t i = 1; i < draft->rule.step_count; i++) {
        if (draft->steps[i].target == target)
            return draft->steps[i];
    }
    return (struct rule_step){.kind = STEP_KIND_COUNT};
}

enum {
    BX = 3,
    BP = 6,
    SP = 7,
    R10 = 10,
    R11 = 11,
    SP_32 = 4,
    FP_ARM = 29,
    LR_ARM = 30,
    SP_ARM = 31
};

static void pushes_and_pops_move_the_frame_and_keep_registers(UNUSED void **state)
{
    const struct rule_draft *rules = X86_64("\x53"             // push %rbx
                                            "\x48\x83\xec\x10" // sub $16,%rsp
                                            "\x31\xed"         // xor %ebp,%ebp
                                            "\xff\xd7"         // call *%rdi
                                            "\x48\x83\xc4\x10" // add $16,%rsp
                                            "\x5b\xc3");       // pop %rbx; ret
    ASSERT_FRAMES(rules, {0, SP, 8}, {1, SP, 16}, {7, SP, 32}, {13, SP, 16}, {14, SP, 8});
    assert_int_equal(step_of(&rules[7], BX).offset, -16);
    assert_int_equal(step_of(&rules[7], BP).kind, STEP_LOST);
    assert_int_equal(step_of(&rules[14], BX).kind, STEP_KIND_COUNT);
}

static void an_aligned_frame_is_left_through_a_register_or_a_slot(UNUSED void **state)
{
    const struct rule_draft *rules = X86_64("\x4c\x8d\x54\x24\x08" // lea 8(%rsp),%r10
                                            "\x48\x83\xe4\xc0"     // and $-64,%rsp
                                            "\x41\x52"             // push %r10
                                            "\xff\xd7"             // call *%rdi
                                            "\x41\x5a"             // pop %r10
                                            "\x49\x8d\x62\xf8"     // lea -8(%r10),%rsp
                                            "\xc3");
    ASSERT_FRAMES(rules, {9, R10, 0}, {15, R10, 0}, {19, SP, 8});
    assert_int_equal(rules[11].steps[0].kind, STEP_VALUE_COMPUTED);
}

static void a_loop_that_touches_each_page_ends_with_a_known_frame(UNUSED void **state)
{
    ASSERT_FRAMES(X86_64("\x4c\x8d\x9c\x24\0\xc0\xff\xff" // lea -16384(%rsp),%r11
                         "\x48\x81\xec\0\x10\0\0"         // sub $4096,%rsp
                         "\x4c\x39\xdc\x75\xf4"           // cmp %r11,%rsp; jne
                         "\x50\xff\xd7\xeb\xfc"),         // push %rax; call *%rdi; and again
                  {8, R11, 16392}, {21, SP, 16400});
    // clang -O0 gives the jne a long distance.
    ASSERT_FRAMES(X86_64("\x4c\x8d\x9c\x24\0\xc0\xff\xff\x48\x81\xec\0\x10\0\0"
                         "\x4c\x39\xdc\x0f\x85\xf0\xff\xff\xff\x50\xff\xd7\xeb\xfc"),
                  {25, SP, 16400});
}

static void
a_call_that_never_returns_does_not_lend_its_frame_to_the_next_function(UNUSED void **state)
{
    ASSERT_FRAMES(X86_64("\x50\xff\xd7"           // push %rax; call *%rdi
                         "\x53\xff\xd6\x5b\xc3"), // push %rbx; call *%rsi; pop %rbx; ret
                  {1, SP, 16}, {3, SP, 8}, {4, SP, 16}, {7, SP, 8});
}

static void cases_of_a_switch_and_exception_handlers_have_their_functions_frame(UNUSED void **state)
{
    ASSERT_FRAMES(X86_64("\x53\xff\xd7\xff\xe0"   // push %rbx; call *%rdi; jmp *%rax
                         "\x5b\xc3"               // a case: pop %rbx; ret
                         "\xff\xd6\x0f\x0b"       // a handler: call *%rsi; ud2
                         "\x50\xff\xd6\x0f\x0b"), // a function: push %rax; call *%rsi; ud2
                  {5, SP, 16}, {6, SP, 8}, {7, SP, 16}, {11, SP, 8}, {12, SP, 16});
}

static void code_that_does_not_settle_its_caller_has_no_rule(UNUSED void **state)
{
    // mov %rdi,%rsp; push %rax; ret
    ASSERT_FRAMES(X86_64("\x48\x89\xfc\x50\xc3"), {3, NONE, 0}, {4, NONE, 0});
    // The end of a function whose start is not there: pop %rbx; pop %rbp; jmp *%rax
    ASSERT_FRAMES(X86_64("\x5b\x5d\xff\xe0"), {0, NONE, 0}, {1, NONE, 0}, {2, NONE, 0});
    // A loop that was jumped into: inc %eax; jmp
    ASSERT_FRAMES(X86_64("\xff\xc0\xeb\xfc"), {0, NONE, 0}, {2, NONE, 0});
}

static void a_new_thread_has_no_caller(UNUSED void **state)
{
    // syscall; test %eax,%eax; jne; pop %rdi; call *%r9; syscall; hlt; ret
    const struct rule_draft *rules =
        X86_64("\x0f\x05\x85\xc0\x75\x07\x5f\x41\xff\xd1\x0f\x05\xf4\xc3");
    ASSERT_FRAMES(rules, {4, SP, 8}, {13, SP, 8});
    assert_int_equal(rules[6].rule.kind, RULE_ROOT);
    assert_int_equal(rules[7].rule.kind, RULE_ROOT);
}

static void a_call_between_two_system_calls_starts_no_thread(UNUSED void **state)
{
    // push %rbx; syscall; test %eax,%eax; jle; call *%rdi; syscall; pop %rbx; ret
    ASSERT_FRAMES(X86_64("\x53\x0f\x05\x85\xc0\x7e\x04\xff\xd7\x0f\x05\x5b\xc3"), {7, SP, 16},
                  {9, SP, 16});
}

static void a_function_may_start_right_after_a_new_threads_exit(UNUSED void **state)
{
    const uint32_t code[] = {
        0xd4000001, // svc #0
        0xb4000040, // cbz x0, 1f
        0xd65f03c0, // ret
        0xa8c103e1, // 1: ldp x1, x0, [sp], #16
        0xd63f0020, // blr x1
        0xd4000001, // svc #0
        0xd4000001, // svc #0
        0xd65f03c0, // ret
    };
    ASSERT_FRAMES(analyze(&arch_arm64, code, sizeof(code)), {20, NONE, 0}, {24, SP_ARM, 0});
}

static void i386_code_finds_its_own_address_and_pops_arguments(UNUSED void **state)
{
    ASSERT_FRAMES(I386("\xe8\0\0\0\0\x58"   // call 1f; 1: pop %eax
                       "\x50\xe8\1\0\0\0"   // push %eax; call 2f
                       "\xc3\xc2\x04\x00"), // ret; 2: ret $4
                  {5, SP_32, 8}, {6, SP_32, 4}, {7, SP_32, 8}, {12, SP_32, 4}, {13, SP_32, 4});
}

static void an_i386_interpreter_has_its_frame_in_cases_that_make_calls(UNUSED void **state)
{
    ASSERT_FRAMES(I386("\x83\xec\x0c\xff\xe0" // sub $12,%esp; jmp *%eax
                       "\xff\xd6\xff\xe0"),   // a case: call *%esi; jmp *%eax
                  {3, SP_32, 16}, {5, SP_32, 16}, {7, SP_32, 16});
}

static void arm64_code_keeps_its_return_address_in_a_register_and_then_a_slot(UNUSED void **state)
{
    const uint32_t code[] = {
        0xd503233f, // paciasp
        0xa9bd7bfd, // stp x29, x30, [sp, #-48]!
        0x910003fd, // mov x29, sp
        0xcb2063ff, // sub sp, sp, x0
        0xd63f0020, // blr x1
        0x910003bf, // mov sp, x29
        0xa8c37bfd, // ldp x29, x30, [sp], #48
        0xd50323bf, // autiasp
        0xd65f03c0, // ret
    };
    const struct rule_draft *rules = analyze(&arch_arm64, code, sizeof(code));
    ASSERT_FRAMES(rules, {4, SP_ARM, 0}, {8, SP_ARM, 48}, {16, FP_ARM, 48}, {24, SP_ARM, 48},
                  {28, SP_ARM, 0});
    assert_int_equal(step_of(&rules[4], LR_ARM).kind, STEP_KIND_COUNT);
    assert_int_equal(step_of(&rules[16], LR_ARM).offset, -40);
    assert_int_equal(step_of(&rules[28], LR_ARM).kind, STEP_KIND_COUNT);
}

static enum callee_kind kind_of_first(const char *code, size_t size)
{
    struct program program = {
        .arch = &arch_x86_64, .bytes = reader_of(code, size), .address = ADDRESS};
    CLEANUP(callees_free) struct callees callees = {.program = &program, .budget = 100};
    return callees_examine(&callees, &(struct effects){.flow = FLOW_CALL, .target = ADDRESS}).kind;
}
#define KIND_OF_FIRST(literal) kind_of_first(literal, sizeof(literal) - 1)

static void a_callee_does_not_return_by_way_of_the_next_function(UNUSED void **state)
{
    // call *%rdi; and without padding: push %rbx; pop %rbx; ret
    assert_int_equal(KIND_OF_FIRST("\xff\xd7\x53\x5b\xc3"), CALLEE_UNKNOWN);
    // call *%rdi; nop; and then: je 1f; 1: ret
    assert_int_equal(KIND_OF_FIRST("\xff\xd7\x90\x74\x00\xc3"), CALLEE_UNKNOWN);
    // It calls itself; and then: ret
    assert_int_equal(KIND_OF_FIRST("\xe8\xfb\xff\xff\xff\xc3"), CALLEE_NEVER_RETURNS);
    // je 1f; it calls itself; 1: ret
    assert_int_equal(KIND_OF_FIRST("\x74\x05\xe8\xf9\xff\xff\xff\xc3"), CALLEE_RETURNS);
}

// Each function calls the next, so every search could go to the full depth.
static void the_search_of_callees_stops_at_its_budget(UNUSED void **state)
{
    uint8_t code[600];
    for (size_t i = 0; i < sizeof(code); i++)
        code[i] = "\x50\xe8\x06\0\0\0"[i % 6];
    struct program program = {
        .arch = &arch_x86_64, .bytes = reader_of(code, sizeof(code)), .address = ADDRESS};
    CLEANUP(callees_free) struct callees callees = {.program = &program, .budget = 10};
    callees_examine(&callees, &(struct effects){.flow = FLOW_CALL, .target = ADDRESS});
    assert_int_equal(callees.budget, 0);
    assert_true(callees.known.count <= 10);
}

static void a_trial_pays_for_the_padding_that_it_looks_past(UNUSED void **state)
{
    // pop %rax; call *%rdi, which refutes it; and the padding
    uint8_t code[1003] = {0x58, 0xff, 0xd7};
    memset(code + 3, 0x90, 1000);
    struct program program = {
        .arch = &arch_x86_64, .bytes = reader_of(code, sizeof(code)), .address = ADDRESS};
    CLEANUP(graph_free) struct graph graph;
    graph_build(&graph, &program, ADDRESS, ADDRESS + sizeof(code));
    CLEANUP(trials_free) struct trials trials = {.graph = &graph, .budget = 1000};
    struct frame frame;
    frame_at_entry(&frame, program.arch);
    assert_true(trial_run(&trials, 0, &frame, NO_NODE, PREMISE_ENTRY).is_refuted);
    assert_int_equal(trials.budget, 0);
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
        assert_int_equal(call_ends_here(&arch_x86_64, &code), cases[i / 2].is_call);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pushes_and_pops_move_the_frame_and_keep_registers),
        cmocka_unit_test(an_aligned_frame_is_left_through_a_register_or_a_slot),
        cmocka_unit_test(a_loop_that_touches_each_page_ends_with_a_known_frame),
        cmocka_unit_test(a_call_that_never_returns_does_not_lend_its_frame_to_the_next_function),
        cmocka_unit_test(cases_of_a_switch_and_exception_handlers_have_their_functions_frame),
        cmocka_unit_test(code_that_does_not_settle_its_caller_has_no_rule),
        cmocka_unit_test(a_new_thread_has_no_caller),
        cmocka_unit_test(a_call_between_two_system_calls_starts_no_thread),
        cmocka_unit_test(a_function_may_start_right_after_a_new_threads_exit),
        cmocka_unit_test(i386_code_finds_its_own_address_and_pops_arguments),
        cmocka_unit_test(an_i386_interpreter_has_its_frame_in_cases_that_make_calls),
        cmocka_unit_test(arm64_code_keeps_its_return_address_in_a_register_and_then_a_slot),
        cmocka_unit_test(a_callee_does_not_return_by_way_of_the_next_function),
        cmocka_unit_test(the_search_of_callees_stops_at_its_budget),
        cmocka_unit_test(a_trial_pays_for_the_padding_that_it_looks_past),
        cmocka_unit_test(a_call_is_known_by_each_of_its_encodings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
