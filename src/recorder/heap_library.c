#include "recorder/heap_library.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"

// From the program's folder: in a build, in an installation, where the portable archive's installer
// puts it, and in that archive.
static const char *const FOLDERS[] = {".", "../lib/profd", "../..", "../lib"};

// Some of those folders may be open to all, and a command often runs as root.
static bool is_as_trusted(const char *path, const struct stat *program)
{
    struct stat status;
    return lstat(path, &status) == 0 && (!status.st_uid || status.st_uid == program->st_uid);
}

char *heap_library_find(void)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    struct stat status;
    if (!program || stat(program, &status) < 0)
        return NULL;
    int folder_length = (int)(text_basename(program) - program);
    for (size_t i = 0; i < ARRAY_SIZE(FOLDERS); i++) {
        AUTO_FREE char *path =
            xasprintf("%.*s%s/" HEAP_LIBRARY_NAME, folder_length, program, FOLDERS[i]);
        if (is_as_trusted(path, &status))
            return realpath(path, NULL);
    }
    return NULL;
}
