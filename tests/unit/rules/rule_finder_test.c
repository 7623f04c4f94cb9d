// Tables for odd code in this test's own program.
#include "rules/rule_finder.h"

#include <fcntl.h>

#include "base/file.h"
#include "unit.h"
#include "unwind/arch.h"
#include "unwind/rule_cache.h"

#ifdef __x86_64__
extern const char __executable_start[], thread_call_end[], after_call[], without_cfi[];

// The call that starts a thread in musl, across two regions; then a function without CFI.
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
        ".popsection");

// In the code of a PIE, offsets equal addresses.
#define AT(label) ((uintptr_t)(label) - (uintptr_t)__executable_start)

static struct cached_rule find(struct rule_cache *cache, uint64_t offset)
{
    if (rule_cache_find(cache, 1, offset).rule)
        return rule_cache_find(cache, 1, offset);
    AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    CLEANUP(rule_finder_freep)
    struct rule_finder *finder = rule_finder_new(elf_file_open(fd, NULL));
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_call_that_starts_a_thread_is_a_root_whatever_its_cfi_says),
        cmocka_unit_test(only_a_call_can_be_returned_to),
        cmocka_unit_test(code_without_cfi_gets_a_rule_for_each_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    return 0;
}
#endif
