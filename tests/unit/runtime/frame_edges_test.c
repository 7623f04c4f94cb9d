#include "unit.h"

#include "runtime/hotspot/frame_edges.h"

// DWARF's numbers.
enum {
    X86_AX,
    X86_DX,
    X86_CX,
    X86_BP = 6,
    X86_SP,
    X86_R13 = 13
};
enum {
    ARM_X19 = 19,
    ARM_FP = 29,
    ARM_LR,
    ARM_SP
};

#define NOWHERE ((struct value_source){0})
#define IN(number) ((struct value_source){0, SOURCE_VALUE, number, 0})
#define PLUS(number, offset) ((struct value_source){offset, SOURCE_VALUE, number, 0})
#define AT(number, offset) ((struct value_source){offset, SOURCE_MEMORY, number, 0})

#define TRACE(code, ...)                                                                           \
    trace(reader_of(code, sizeof(code) - 1), jvm_cpu_x86_64(21), (struct code_outline){__VA_ARGS__})
#define TRACE_ARM64(code, ...)                                                                     \
    trace(reader_of(code, sizeof(code)), jvm_cpu_arm64(21), (struct code_outline){__VA_ARGS__})

static frame_edge_list trace(struct reader code, struct jvm_cpu cpu, struct code_outline outline)
{
    outline.cpu = &cpu;
    frame_edge_list edges = {0};
    assert_true(frame_edges_add(&edges, code, &outline));
    return edges;
}

static void expect(const frame_edge_list *edges, size_t position, struct value_source pc,
                   struct value_source sp, struct value_source fp)
{
    const struct frame_edge *edge = frame_edges_find(edges, position);
    assert_non_null(edge);
    assert_memory_equal(&edge->pc, &pc, sizeof(pc));
    assert_memory_equal(&edge->sp, &sp, sizeof(sp));
    assert_memory_equal(&edge->fp, &fp, sizeof(fp));
}

static void the_stub_for_exceptions_holds_its_return_address_in_a_register(UNUSED void **state)
{
    static const char code[] = "\x52"             // 0: push %rdx
                               "\x48\x83\xec\x08" // 1: sub $8,%rsp
                               "\x48\x89\x2c\x24" // 5: mov %rbp,(%rsp)
                               "\x48\x83\xe4\xf0" // 9: and $-16,%rsp
                               "\xe8\0\1\0\0"     // 13: call
                               "\x48\x8b\x2c\x24" // 18: mov (%rsp),%rbp
                               "\x48\x83\xc4\x08" // 22: add $8,%rsp
                               "\x5a"             // 26: pop %rdx
                               "\x49\x8b\x57\x10" // 27: mov 16(%r15),%rdx
                               "\x41\xff\xe0";    // 31: jmp *%r8
    frame_edge_list edges = TRACE(code, .kind = CODE_EXCEPTION_STUB);
    expect(&edges, 0, IN(X86_DX), IN(X86_SP), IN(X86_BP));
    expect(&edges, 18, AT(X86_SP, 8), PLUS(X86_SP, 16), AT(X86_SP, 0));
    expect(&edges, 27, IN(X86_DX), IN(X86_SP), IN(X86_BP));
    expect(&edges, 31, NOWHERE, IN(X86_SP), IN(X86_BP));
    vec_free(&edges);
}

static void a_loop_that_pushes_loses_only_the_depth_of_the_stack(UNUSED void **state)
{
    static const char code[] = "\x58"         // 0: pop %rax
                               "\x6a\x00"     // 1: push $0
                               "\xff\xca"     // 3: dec %edx
                               "\x7f\xfa"     // 5: jg 1
                               "\x50\x55"     // 7: push %rax; push %rbp
                               "\x48\x8b\xec" // 9: mov %rsp,%rbp
                               "\xff\xe3";    // 12: jmp *%rbx
    frame_edge_list edges = TRACE(code, .kind = CODE_INTERPRETER_ENTRY);
    expect(&edges, 3, IN(X86_AX), IN(X86_R13), IN(X86_BP));
    expect(&edges, 9, AT(X86_SP, 8), IN(X86_R13), AT(X86_SP, 0));
    assert_false(frame_edges_find(&edges, 9)->has_frame_pointer);
    assert_true(frame_edges_find(&edges, 12)->has_frame_pointer);
    vec_free(&edges);
}

static void the_barrier_at_a_methods_entry_starts_with_its_push(UNUSED void **state)
{
    static const char code[] = "\x68\xff\xff\xff\xff" // 0: push $-1
                               "\x55\x48\x8b\xec"     // 5: push %rbp; mov %rsp,%rbp
                               "\xff\xe3";            // 9: jmp *%rbx
    frame_edge_list edges = TRACE(code, .kind = CODE_ROUTINES);
    expect(&edges, 9, AT(X86_SP, 16), PLUS(X86_SP, 24), AT(X86_SP, 0));
    vec_free(&edges);
}

static void a_routine_is_found_among_data_and_followed_while_it_aligns(UNUSED void **state)
{
    static const char code[] = "\xc3\x50"                     // ret, and data
                               "\x55\x48\x8b\xec"             // 2: push %rbp; mov %rsp,%rbp
                               "\x48\x83\xe4\xc0"             // 6: and $-64,%rsp
                               "\x62\xf1\xfe\x48\x6f\x6f\x01" // 10: vmovdqu64 64(%rdi),%zmm5
                               "\xc9\xc3";                    // 17: leave; ret
    frame_edge_list edges = TRACE(code, .kind = CODE_ROUTINES);
    expect(&edges, 2, AT(X86_SP, 0), PLUS(X86_SP, 8), IN(X86_BP));
    expect(&edges, 17, AT(X86_BP, 8), PLUS(X86_BP, 16), AT(X86_BP, 0));
    expect(&edges, 18, AT(X86_SP, 0), PLUS(X86_SP, 8), IN(X86_BP));
    vec_free(&edges);
}

static void a_routine_may_keep_its_stack_pointer_in_its_frame(UNUSED void **state)
{
    static const char code[] = "\x55\x48\x8b\xec"     // 0: push %rbp; mov %rsp,%rbp
                               "\x48\x83\xe4\xe0"     // 4: and $-32,%rsp
                               "\x48\x89\x6c\x24\x40" // 8: mov %rbp,64(%rsp)
                               "\x33\xed\xcc";        // 13: xor %ebp,%ebp
    frame_edge_list edges = TRACE(code, .kind = CODE_ROUTINES);
    expect(&edges, 15, (struct value_source){8, SOURCE_MEMORY, BASE_IN_STACK, 64},
           (struct value_source){16, SOURCE_VALUE, BASE_IN_STACK, 64},
           (struct value_source){0, SOURCE_MEMORY, BASE_IN_STACK, 64});
    vec_free(&edges);
}

static void a_retired_method_has_edges_at_its_ends_and_where_it_pushes(UNUSED void **state)
{
    char code[] = "\xe9\0\1\0\0\0\0"     // 0: a jump over sub $24,%rsp
                  "\x48\x89\x6c\x24\x10" // 7: mov %rbp,16(%rsp)
                  "\x56\x5e"             // 12: push %rsi; pop %rsi
                  "\x48\x83\xc4\x10\x5d" // 14: add $16,%rsp; pop %rbp
                  "\x77\x06\xc3"         // 19: ja 27; ret
                  "\xe8\0\1\0\0"         // 22: a handler, with a call that does not return
                  "\xe9\0\1\0\0";        // 27: jmp
    jvm_cpu_x86_64(21).restore_method_entry((uint8_t *)code, sizeof(code), 32);
    frame_edge_list edges = TRACE(code, .kind = CODE_METHOD, .frame_size = 32, .stubs = 32);
    expect(&edges, 7, AT(X86_SP, 24), PLUS(X86_SP, 32), IN(X86_BP));
    assert_null(frame_edges_find(&edges, 12));
    expect(&edges, 13, AT(X86_SP, 32), PLUS(X86_SP, 40), AT(X86_SP, 24));
    assert_null(frame_edges_find(&edges, 22));
    expect(&edges, 27, AT(X86_SP, 0), PLUS(X86_SP, 8), IN(X86_BP));
    vec_free(&edges);
}

static void what_is_left_of_an_instruction_that_awaits_patching_is_no_code(UNUSED void **state)
{
    static const char code[] = "\x55\x48\x83\xec\x10"   // 0: push %rbp; sub $16,%rsp
                               "\xe9\x0d\0\0\0\x50\x50" // 5: jmp 23, and two bytes more
                               "\x48\x83\xc4\x10\x5d"   // 12: add $16,%rsp; pop %rbp
                               "\xc3\xb8\0\0\0\x07"     // 17: ret; the record
                               "\xe8\0\1\0\0"           // 23: call
                               "\xe9\xe4\xff\xff\xff";  // 28: jmp 5
    frame_edge_list edges = TRACE(code, .kind = CODE_METHOD, .frame_size = 32, .stubs = 33);
    expect(&edges, 17, AT(X86_SP, 0), PLUS(X86_SP, 8), IN(X86_BP));
    assert_null(frame_edges_find(&edges, 28));
    vec_free(&edges);
}

static void dead_code_between_a_push_and_its_pop_changes_nothing(UNUSED void **state)
{
    static const char code[] = "\x55\x48\x83\xec\x10" // 0: push %rbp; sub $16,%rsp
                               "\x51\xeb\x02"         // 5: push %rcx; jmp 10
                               "\x2b\xc1"             // 8: sub %ecx,%eax
                               "\x59\xcc";            // 10: pop %rcx
    frame_edge_list edges = TRACE(code, .kind = CODE_METHOD, .frame_size = 32, .stubs = 12);
    expect(&edges, 10, AT(X86_SP, 32), PLUS(X86_SP, 40), AT(X86_SP, 24));
    assert_null(frame_edges_find(&edges, 11));
    vec_free(&edges);
}

static void paths_may_differ_in_depth_while_they_keep_the_stack_pointer(UNUSED void **state)
{
    static const char code[] = "\x55\x48\x83\xec\x10" // 0: push %rbp; sub $16,%rsp
                               "\x48\x8b\xcc\x74\x04" // 5: mov %rsp,%rcx; je 14
                               "\x48\x83\xec\x10"     // 10: sub $16,%rsp
                               "\x51\x5c\xcc";        // 14: push %rcx; pop %rsp
    frame_edge_list edges = TRACE(code, .kind = CODE_METHOD, .frame_size = 32, .stubs = 17);
    expect(&edges, 14, AT(X86_CX, 24), PLUS(X86_CX, 32), AT(X86_CX, 16));
    assert_null(frame_edges_find(&edges, 16));
    vec_free(&edges);
}

static void code_that_only_a_jump_back_leads_to_is_no_handler(UNUSED void **state)
{
    static const char code[] = "\x55\x48\x83\xec\x10" // 0: push %rbp; sub $16,%rsp
                               "\x51\xeb\x04"         // 5: push %rcx; jmp 12
                               "\x2b\xc1\x2b\xc1"     // 8: sub %ecx,%eax; twice
                               "\x74\xfa\x59\xcc";    // 12: je 8; pop %rcx
    frame_edge_list edges = TRACE(code, .kind = CODE_METHOD, .frame_size = 32, .stubs = 16);
    expect(&edges, 10, AT(X86_SP, 32), PLUS(X86_SP, 40), AT(X86_SP, 24));
    assert_null(frame_edges_find(&edges, 15));
    vec_free(&edges);
}

static void code_with_too_many_states_is_refused(UNUSED void **state)
{
    static uint8_t pushes[64 * KIB];
    memset(pushes, 0x56, sizeof(pushes));
    frame_edge_list edges = {0};
    struct jvm_cpu cpu = jvm_cpu_x86_64(21);
    assert_false(frame_edges_add(&edges, reader_of(pushes, sizeof(pushes)),
                                 &(struct code_outline){.cpu = &cpu, .kind = CODE_STUB}));
    assert_int_equal(edges.count, 0);
}

static void a_method_on_arm64_has_a_signed_link_register_at_its_ends(UNUSED void **state)
{
    uint32_t code[] = {
        0x14000100, // 0: b .+1024
        0xdac103be, // 4: pacia x30,x29
        0xd100c3ff, // 8: sub sp,sp,48
        0xa9027bfd, // 12: stp x29,x30,[sp,32]
        0x94000100, // 16: bl .+1024
        0xa9427bfd, // 20: ldp x29,x30,[sp,32]
        0xdac113be, // 24: autia x30,x29
        0x9100c3ff, // 28: add sp,sp,48
        0xd65f03c0, // 32: ret
        0xd5033fdf, // 36: isb
        0xd61f0100, // 40: br x8
    };
    jvm_cpu_arm64(21).restore_method_entry((uint8_t *)code, sizeof(code), 48);
    frame_edge_list edges = TRACE_ARM64(code, .kind = CODE_METHOD, .frame_size = 48, .stubs = 36);
    expect(&edges, 8, IN(ARM_LR), IN(ARM_SP), IN(ARM_FP));
    expect(&edges, 12, IN(ARM_LR), PLUS(ARM_SP, 48), IN(ARM_FP));
    assert_null(frame_edges_find(&edges, 16));
    assert_null(frame_edges_find(&edges, 28));
    expect(&edges, 32, IN(ARM_LR), IN(ARM_SP), IN(ARM_FP));
    expect(&edges, 40, IN(ARM_LR), IN(ARM_SP), IN(ARM_FP));
    vec_free(&edges);
}

static void an_interpreted_frame_on_arm64_is_whole_once_it_has_its_callers_sp(UNUSED void **state)
{
    uint32_t code[] = {
        0x927ced1f, // 0: and sp,x8,-16
        0xa9ba5bf4, // 4: stp x20,x22,[sp,-96]!
        0xa9057bfd, // 8: stp x29,x30,[sp,80]
        0x910143fd, // 12: add x29,sp,80
        0xa9044fff, // 16: stp xzr,x19,[sp,64]
        0xd61f0100, // 20: br x8
    };
    frame_edge_list edges = TRACE_ARM64(code, .kind = CODE_INTERPRETER_ENTRY);
    expect(&edges, 8, IN(ARM_LR), IN(ARM_X19), IN(ARM_FP));
    expect(&edges, 16, AT(ARM_SP, 88), IN(ARM_X19), AT(ARM_SP, 80));
    assert_false(frame_edges_find(&edges, 16)->has_frame_pointer);
    assert_true(frame_edges_find(&edges, 20)->has_frame_pointer);
    vec_free(&edges);
}

static void a_stub_on_arm64_that_a_signal_led_to_distrusts_the_link_register(UNUSED void **state)
{
    uint32_t code[] = {
        0xa9bf7bfd, // 0: stp x29,x30,[sp,-16]!
        0x910003fd, // 4: mov x29,sp
        0xf90007b4, // 8: str x20,[x29,8]
        0x94000100, // 12: bl .+1024
    };
    frame_edge_list edges = TRACE_ARM64(code, .kind = CODE_POLL_STUB);
    expect(&edges, 8, NOWHERE, PLUS(ARM_SP, 16), AT(ARM_SP, 0));
    expect(&edges, 12, AT(ARM_SP, 8), PLUS(ARM_SP, 16), AT(ARM_SP, 0));
    vec_free(&edges);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stub_for_exceptions_holds_its_return_address_in_a_register),
        cmocka_unit_test(a_loop_that_pushes_loses_only_the_depth_of_the_stack),
        cmocka_unit_test(the_barrier_at_a_methods_entry_starts_with_its_push),
        cmocka_unit_test(a_routine_is_found_among_data_and_followed_while_it_aligns),
        cmocka_unit_test(a_routine_may_keep_its_stack_pointer_in_its_frame),
        cmocka_unit_test(a_retired_method_has_edges_at_its_ends_and_where_it_pushes),
        cmocka_unit_test(what_is_left_of_an_instruction_that_awaits_patching_is_no_code),
        cmocka_unit_test(dead_code_between_a_push_and_its_pop_changes_nothing),
        cmocka_unit_test(paths_may_differ_in_depth_while_they_keep_the_stack_pointer),
        cmocka_unit_test(code_that_only_a_jump_back_leads_to_is_no_handler),
        cmocka_unit_test(code_with_too_many_states_is_refused),
        cmocka_unit_test(a_method_on_arm64_has_a_signed_link_register_at_its_ends),
        cmocka_unit_test(an_interpreted_frame_on_arm64_is_whole_once_it_has_its_callers_sp),
        cmocka_unit_test(a_stub_on_arm64_that_a_signal_led_to_distrusts_the_link_register),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
