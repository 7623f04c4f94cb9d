#include "unit.h"

#include "sample/cpu_events.h"
#include "sample/host.h"

static void only_the_kernels_that_can_freeze_are_refused(UNUSED void **state)
{
    assert_false(kernel_can_freeze("5.15.0-91-generic", "#101-Ubuntu SMP"));
    assert_true(kernel_can_freeze("5.19.0", "#1"));
    assert_true(kernel_can_freeze("6.1.35", "#1"));
    assert_false(kernel_can_freeze("6.1.36", "#1"));
    assert_true(kernel_can_freeze("6.2.16-300.fc38.x86_64", "#1"));
    assert_true(kernel_can_freeze("6.3.9", "#1"));
    assert_false(kernel_can_freeze("6.3.10", "#1"));
    assert_false(kernel_can_freeze("6.12.0", "#1"));
}

static void a_debian_kernel_is_judged_by_its_package_version(UNUSED void **state)
{
    assert_true(
        kernel_can_freeze("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023)"));
    assert_false(kernel_can_freeze("6.1.0-10-amd64", "#1 SMP Debian 6.1.37-1 (2023)"));
}

static void cpu_lists_read_as_the_kernel_writes_them(UNUSED void **state)
{
    struct cpu_list list;
    assert_int_equal(cpu_list_parse("0-2,70\n", &list, NULL), 0);
    assert_int_equal(cpu_list_count(&list), 4);
    assert_true(cpu_list_has(&list, 70));
    const char *wrong[] = {"", "3-1", "1,", "1-", "a", "99999"};
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        assert_int_equal(cpu_list_parse(wrong[i], &list, NULL), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_kernels_that_can_freeze_are_refused),
        cmocka_unit_test(a_debian_kernel_is_judged_by_its_package_version),
        cmocka_unit_test(cpu_lists_read_as_the_kernel_writes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
