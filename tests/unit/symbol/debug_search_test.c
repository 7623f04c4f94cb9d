#include "symbol/debug_search.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>

#include "scratch.h"

#define STRANGER 4242

// Whether a stranger's program gets root's file, readable by all, in a directory of this mode.
static bool is_given(const char *scratch, mode_t directory_mode)
{
    if (geteuid() != 0)
        skip(); // only root changes its identity
    scratch_write(scratch, "app.debug", ELFMAG " and the rest of its header");
    AUTO_FREE char *file = xasprintf("%s/app.debug", scratch);
    assert_true(chmod(file, 0644) == 0 && chmod(scratch, directory_mode) == 0);
    AUTO_FREE char *program = xasprintf("%s/app", scratch);
    AUTO_FREE char *path = NULL;
    struct debug_query query = {.kind = DEBUG_SEPARATE, .link = "app.debug"};
    AUTO_CLOSE int fd =
        debug_search_next(&(struct debug_place){.path = program, .owner = STRANGER}, &query, &path);
    return fd >= 0;
}

static void file_that_only_a_group_of_roots_can_reach_is_not_public(void **state)
{
    gid_t group = getegid();
    (void)!setgroups(1, &group);
    assert_false(is_given(*state, 0750));
    assert_int_equal(getgroups(0, NULL), 1);
}

static void search_neither_allows_nor_forbids_core_dumps(void **state)
{
    // Whatever fs.suid_dumpable is, it differs from one of these.
    for (int dumpable = 0; dumpable <= 1; dumpable++) {
        prctl(PR_SET_DUMPABLE, dumpable);
        is_given(*state, 0755);
        assert_int_equal(prctl(PR_GET_DUMPABLE), dumpable);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(file_that_only_a_group_of_roots_can_reach_is_not_public),
        scratch_test(search_neither_allows_nor_forbids_core_dumps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
