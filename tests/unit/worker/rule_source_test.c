// The rule source and its real worker, on this test's own code.
#include "worker/client/rule_source.h"

#include <fcntl.h>

#include "unit.h"
#include "worker/sandboxed/serve.h"

extern const char __executable_start[], etext[];

// In the code of a PIE, offsets equal addresses.
static uint64_t offset_of(uint64_t address)
{
    return address - (uintptr_t)__executable_start;
}

static __attribute__((noinline)) uint64_t return_address(void)
{
    return (uintptr_t)__builtin_return_address(0);
}

static __attribute__((noinline)) uint64_t call_site_elsewhere(void)
{
    volatile uint64_t address = return_address();
    return address;
}

static __attribute__((noinline)) int never_called(int number)
{
    volatile int copy = number;
    return copy * 3;
}

static void one_question_brings_the_rules_of_the_callers(UNUSED void **state)
{
    struct rule_source *alone = rule_source_new(&(string_list){0}, 1, NULL);
    struct rule_source *guessing = rule_source_new(&(string_list){0}, 1, NULL);
    struct object object = {.id = 1, .file = open_file_new(open("/proc/self/exe", O_RDONLY))};
    struct rule_place place = {.object = &object,
                               .path = "test",
                               .code_start = (uintptr_t)__executable_start,
                               .code_size = etext - __executable_start,
                               .address_mask = UINT64_MAX};
    uint64_t words[] = {0, call_site_elsewhere(), UINT64_MAX, return_address(),
                        (uintptr_t)never_called + 1};
    struct rule_place with_stack = place;
    with_stack.words = words;
    with_stack.word_count = ARRAY_SIZE(words);

    uint64_t leaf = offset_of((uintptr_t)return_address);
    assert_non_null(rule_source_ask(guessing, &with_stack, leaf).rule);
    for (size_t i = 1; i <= 3; i += 2) {
        uint64_t call = offset_of(words[i]) - 1;
        const struct rule *guessed = rule_source_cached(guessing, &object, call).rule;
        const struct rule *asked = rule_source_ask(alone, &place, call).rule;
        assert_non_null(guessed);
        assert_int_equal(asked->kind, RULE_STEPS);
        assert_memory_equal(guessed, asked, rule_size(asked));
    }
    assert_null(rule_source_cached(guessing, &object, offset_of(words[4]) - 1).rule);
    open_file_unref(object.file);
    rule_source_free(guessing);
    rule_source_free(alone);
}

int main(int argc, char **argv)
{
    if (argc == 3)
        _exit(worker_serve(argv[2], &(struct error){0}) < 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_question_brings_the_rules_of_the_callers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
