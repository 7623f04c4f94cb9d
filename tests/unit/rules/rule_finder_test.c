// Tables for odd code in this test's own program.
#include "rules/rule_finder.h"

#include <fcntl.h>

#include "base/file.h"
#include "unit.h"
#include "unwind/arch.h"
#include "unwind/rule_cache.h"

#ifdef __x86_64__
extern const char __executable_start[], thread_call_end[], after_call[], without_cfi[],
    long_function_end[];

// The call that starts a thread in musl, across two regions; then functions without CFI.
__asm__(".pushsection .text\n"
        ".balign 32768\n"
        ".cfi_startproc\n"
        ".skip 32765, 0x90\n"
        "xor %ebp, %ebp; pop %rdi; call *%r9\n"
        "thread_call_end = . - 1\n"
        ".skip 100, 0x90\n"
        "call .\n"
        "after_call: .cfi_def_cfa_offset 16\n"
        ".skip 8, 0x90\n"
        ".cfi_endproc\n"
        ".type without_cfi, @function\n"
        "without_cfi: push %rbp; mov %rsp, %rbp; call .; nop\n"
        ".size without_cfi, . - without_cfi\n"
        ".type long_function, @function\n"
        "long_function: push %rbp; mov %rsp, %rbp\n"
        ".skip 1 << 20, 0x90\n"
        "long_function_end: nop\n"
        ".size long_function, . - long_function\n"
        ".skip 64, 0x90\n"
        ".popsection");

// In the code of a PIE, offsets equal addresses.
#define AT(label) ((uintptr_t)(label) - (uintptr_t)__executable_start)

static struct rule_finder *open_self(void)
{
    AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    return rule_finder_new(elf_file_open(fd, NULL));
}

static struct cached_rule find(struct rule_cache *cache, uint64_t offset)
{
    if (rule_cache_find(cache, 1, offset).rule)
        return rule_cache_find(cache, 1, offset);
    CLEANUP(rule_finder_freep) struct rule_finder *finder = open_self();
    CLEANUP(rule_tables_free) struct rule_tables tables = {0};
    AUTO_BUFFER encoded = {0};
    rule_finder_add_table(finder, offset, &tables);
    rule_tables_encode(&tables, &encoded);
    assert_true(rule_cache_add(cache, 1, reader_of(encoded.data, encoded.size)));
    return rule_cache_find(cache, 1, offset);
}

static void the_call_that_starts_a_thread_is_a_root_whatever_its_cfi_says(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    assert_int_equal(find(cache, AT(thread_call_end) - 1).rule->kind, RULE_STEPS);
    assert_int_equal(find(cache, AT(thread_call_end) + 1).rule->kind, RULE_STEPS);
    assert_int_equal(find(cache, AT(thread_call_end)).rule->kind, RULE_ROOT);
    rule_cache_free(cache);
}

static void only_a_call_can_be_returned_to(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    assert_false(find(cache, AT(after_call) - 1).cannot_return_here);
    assert_true(find(cache, AT(without_cfi) - 1).cannot_return_here);
    assert_true(find(cache, AT(without_cfi) + 3).cannot_return_here);
    assert_false(find(cache, AT(without_cfi) + 8).cannot_return_here);
    rule_cache_free(cache);
}

static void code_without_cfi_gets_a_rule_for_each_byte(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    assert_int_equal(rule_steps(find(cache, AT(after_call)).rule)->offset, 16);
    assert_null(rule_cache_find(cache, 1, AT(without_cfi)).rule);
    assert_int_equal(rule_steps(find(cache, AT(without_cfi)).rule)->offset, 8);
    assert_int_equal(rule_steps(find(cache, AT(without_cfi) + 1).rule)->offset, 16);
    assert_int_equal(rule_steps(find(cache, AT(without_cfi) + 4).rule)->base, arch_x86_64.fp);
    rule_cache_free(cache);
}

static void a_function_is_known_far_from_its_start_and_no_further(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    assert_int_equal(rule_steps(find(cache, AT(long_function_end)).rule)->base, arch_x86_64.fp);
    assert_int_equal(find(cache, AT(long_function_end) + 1).rule->kind, RULE_NONE);
    rule_cache_free(cache);
}

static int count_search(void *count, UNUSED struct debug_query *query)
{
    ++*(int *)count;
    return -1;
}

static void notes_give_the_same_rules_without_a_second_search(UNUSED void **state)
{
    struct rule_notes notes = {0};
    struct buffer encoded[2] = {0};
    int searches = 0;
    for (size_t i = 0; i < ARRAY_SIZE(encoded); i++) {
        CLEANUP(rule_finder_freep) struct rule_finder *finder = open_self();
        CLEANUP(rule_tables_free) struct rule_tables tables = {0};
        rule_finder_set_debug_source(
            finder, (struct debug_source){.open = count_search, .context = &searches});
        rule_finder_use_notes(finder, notes);
        rule_finder_add_table(finder, AT(without_cfi), &tables);
        rule_tables_encode(&tables, &encoded[i]);
        notes = rule_finder_take_notes(finder);
        assert_int_equal(searches, 1);
    }
    assert_int_equal(encoded[0].size, encoded[1].size);
    assert_memory_equal(encoded[0].data, encoded[1].data, encoded[0].size);
    buffer_free(&encoded[0]);
    buffer_free(&encoded[1]);
    function_starts_free(&notes.functions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_call_that_starts_a_thread_is_a_root_whatever_its_cfi_says),
        cmocka_unit_test(only_a_call_can_be_returned_to),
        cmocka_unit_test(code_without_cfi_gets_a_rule_for_each_byte),
        cmocka_unit_test(a_function_is_known_far_from_its_start_and_no_further),
        cmocka_unit_test(notes_give_the_same_rules_without_a_second_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    return 0;
}
#endif
