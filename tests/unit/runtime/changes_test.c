#include "unit.h"

#include "runtime/jit/changes.h"

#define ADDRESS (64 * GIB)
#define SIZE 128

struct bytes {
    uint8_t all[SIZE];
};

static enum code_change compare(const struct arch *arch, struct bytes old, struct bytes new)
{
    struct u64map backings = {0};
    struct address_space *space = NULL;
    struct maps_entry entry = {.start = ADDRESS, .end = ADDRESS + MIB, .path = ""};
    struct backing *backing = backing_get(&backings, &entry);
    address_space_map(&space, &entry, backing, 0);
    enum code_change change = code_compare(&(struct code_versions){.old = old.all,
                                                                   .new = new.all,
                                                                   .size = SIZE,
                                                                   .address = ADDRESS,
                                                                   .arch = arch,
                                                                   .space = space});
    address_space_unref(space);
    backing_unref(backing);
    u64map_free(&backings);
    return change;
}

#define X86(old, new) compare(&arch_x86_64, (struct bytes){old}, (struct bytes){new})
#define ARM64(old, new) compare(&arch_arm64, (struct bytes){old}, (struct bytes){new})

static void code_in_place_of_filler_has_only_grown(UNUSED void **state)
{
    assert_int_equal(X86("\x55\x5d\xc3", "\x55\x5d\xc3"), CODE_IS_SAME);
    assert_int_equal(X86("\x55\x5d\xc3", "\x55\x5d\xc3\x53\x5b\xc3"), CODE_HAS_GROWN);
    assert_int_equal(X86("\x55\x5d\xc3", "\x53\x5b\xc3"), CODE_MAY_DIFFER);
}

static void a_branch_that_leads_to_other_code_was_patched(UNUSED void **state)
{
    assert_int_equal(X86("\x55\xe8\x10\0\0\0\xc3", "\x55\xe8\x20\x10\0\0\xc3"), CODE_WAS_PATCHED);
    assert_int_equal(X86("\x0f\x84\x10\0\0\0\xc3", "\x0f\x84\0\0\x01\0\xc3"), CODE_WAS_PATCHED);
    assert_int_equal(X86("\x55\xe8\x10\0\0\0\xc3", "\x55\xe8\x10\0\0\x40\xc3"), CODE_MAY_DIFFER);
    assert_int_equal(ARM64("\x10\0\0\x94", "\x20\x01\0\x94"), CODE_WAS_PATCHED);
    assert_int_equal(ARM64("\x10\0\0\x94", "\x10\0\0\x14"), CODE_MAY_DIFFER);
}

static void another_size_of_a_frame_is_no_patch(UNUSED void **state)
{
    assert_int_equal(X86("\x48\x81\xec\x08\0\0\0\xc3", "\x48\x81\xec\x08\x01\0\0\xc3"),
                     CODE_MAY_DIFFER);
    assert_int_equal(X86("\x48\x81\xec\xe8\0\0\0\0\xc3", "\x48\x81\xec\xe8\x01\0\0\0\xc3"),
                     CODE_MAY_DIFFER);
    assert_int_equal(ARM64("\xff\x43\0\xd1", "\xff\x83\0\xd1"), CODE_MAY_DIFFER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_in_place_of_filler_has_only_grown),
        cmocka_unit_test(a_branch_that_leads_to_other_code_was_patched),
        cmocka_unit_test(another_size_of_a_frame_is_no_patch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
