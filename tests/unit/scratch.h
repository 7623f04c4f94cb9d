// A temporary directory for a test: pass these as its setup and teardown, and find the path in
// `*state`.
#pragma once

#include <ftw.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "unit.h"

static inline int scratch_create(void **state)
{
    *state = xasprintf("%s/profd-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    return mkdtemp(*state) ? 0 : -1;
}

static inline int scratch_remove_entry(const char *path, UNUSED const struct stat *status,
                                       UNUSED int type, UNUSED struct FTW *place)
{
    return remove(path);
}

static inline int scratch_remove(void **state)
{
    AUTO_FREE char *path = *state;
    return nftw(path, scratch_remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_create, scratch_remove)

// Writes a file, and the directories on the way to it.
static inline void scratch_write(const char *root, const char *name, const char *text)
{
    AUTO_FREE char *path = xasprintf("%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    CLEANUP(fclosep) FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
}
