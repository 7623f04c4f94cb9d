// Tables for odd code in this test's own program.
#include "rules/rule_finder.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"
#include "unit.h"
#include "unwind/arch.h"
#include "unwind/rule_cache.h"

#ifdef __x86_64__
extern const char __executable_start[], thread_call_end[], after_call[], without_cfi[],
    after_callee[], callee[], long_function_end[];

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
        "without_cfi: push %rbp; call callee; after_callee: pop %rbp; ret\n"
        "callee: ret\n"
        "sub $40, %rsp\n"
        ".rept 1 << 16; movabs $0, %rax; .endr\n"
        "long_function_end: add $40, %rsp; ret\n"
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
    for (uint64_t end = AT(without_cfi); end < AT(callee); end++)
        assert_int_equal(find(cache, end | RULE_VIEW_CALLS).cannot_return_here,
                         end != AT(after_callee) - 1);
    rule_cache_free(cache);
}

static void a_direct_call_leads_only_to_its_callee(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    uint64_t site = AT(after_callee) - 1;
    uint16_t reach = find(cache, site | RULE_VIEW_CALLS).reach;
    assert_true(call_reaches(reach, AT(callee) - site));
    assert_false(call_reaches(reach, AT(long_function_end) - site - RULE_PATCH_SIZE));
    assert_false(call_reaches(reach, AT(after_call) - 64 - site));
    rule_cache_free(cache);
}

static void code_without_cfi_has_derived_rules(UNUSED void **state)
{
    struct rule_cache *cache = rule_cache_new(1);
    assert_int_equal(rule_steps(find(cache, AT(after_call)).rule)->offset, 16);
    assert_null(rule_cache_find(cache, 1, AT(without_cfi)).rule);
    assert_int_equal(find(cache, AT(without_cfi)).rule->kind, RULE_NONE);
    const uint64_t expected[][2] = {{AT(without_cfi), 8},
                                    {AT(after_callee) - 1, 16},
                                    {AT(callee), 8},
                                    {AT(long_function_end), 48}};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        const struct rule *rule = find(cache, expected[i][0] | RULE_VIEW_DERIVED).rule;
        assert_int_equal(rule->source, RULE_FROM_CODE);
        assert_int_equal(rule_steps(rule)->offset, expected[i][1]);
    }
    rule_cache_free(cache);
}

#define PAGE RULE_PATCH_SIZE

// The CFA's offset at the second byte of a file's page 1, after a question about another byte.
static int offset_after_asking(const Elf64_Phdr segments[2], uint64_t asked)
{
    static struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
        _Alignas(PAGE) char code[4 * PAGE];
    } image = {.header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                          .e_type = ET_DYN,
                          .e_machine = EM_X86_64,
                          .e_version = EV_CURRENT,
                          .e_phoff = sizeof(Elf64_Ehdr),
                          .e_phentsize = sizeof(Elf64_Phdr),
                          .e_phnum = 2},
               .code = "\x53\x5b\xc3"}; // push %rbx; pop %rbx; ret
    memcpy(image.segments, segments, sizeof(image.segments));
    AUTO_CLOSE int fd = memfd_create("image", MFD_CLOEXEC);
    assert_int_equal(write(fd, &image, sizeof(image)), sizeof(image));
    CLEANUP(rule_finder_freep)
    struct rule_finder *finder = rule_finder_new(elf_file_open(fd, NULL));
    CLEANUP(rule_tables_free) struct rule_tables tables = {0};
    AUTO_BUFFER encoded = {0};
    rule_finder_add_table(finder, asked | RULE_VIEW_DERIVED, &tables);
    rule_finder_add_table(finder, (PAGE + 1) | RULE_VIEW_DERIVED, &tables);
    rule_tables_encode(&tables, &encoded);
    struct rule_cache *cache = rule_cache_new(1);
    assert_true(rule_cache_add(cache, 1, reader_of(encoded.data, encoded.size)));
    const struct rule *rule = rule_cache_find(cache, 1, (PAGE + 1) | RULE_VIEW_DERIVED).rule;
    int offset = rule->kind == RULE_STEPS ? rule_steps(rule)->offset : 0;
    rule_cache_free(cache);
    return offset;
}

#define SEGMENT(flags, offset, address, size)                                                      \
    {                                                                                              \
        PT_LOAD, flags, .p_offset = (offset), .p_vaddr = (address), .p_filesz = (size)             \
    }

static void a_question_about_constants_leaves_the_code_beside_them_its_rules(UNUSED void **state)
{
    const Elf64_Phdr segments[] = {SEGMENT(PF_X, PAGE, PAGE, 3),
                                   SEGMENT(PF_R, PAGE + 3, 2 * PAGE + 3, 100)};
    assert_int_equal(offset_after_asking(segments, PAGE + 50), 16);
}

static void a_segment_with_the_addresses_of_code_is_not_taken_for_it(UNUSED void **state)
{
    const Elf64_Phdr segments[] = {SEGMENT(PF_R, 0, 4 * PAGE, PAGE),
                                   SEGMENT(PF_X, PAGE, PAGE, 4 * PAGE)};
    assert_int_equal(offset_after_asking(segments, 0), 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_call_that_starts_a_thread_is_a_root_whatever_its_cfi_says),
        cmocka_unit_test(only_a_call_can_be_returned_to),
        cmocka_unit_test(a_direct_call_leads_only_to_its_callee),
        cmocka_unit_test(code_without_cfi_has_derived_rules),
        cmocka_unit_test(a_question_about_constants_leaves_the_code_beside_them_its_rules),
        cmocka_unit_test(a_segment_with_the_addresses_of_code_is_not_taken_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
    return 0;
}
#endif
