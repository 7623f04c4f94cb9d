#include "recorder/heap_library.h"

#include "base/alloc.h"
#include "base/text.h"

// From the program's folder: in a build, in an installation, and in the portable archive.
static const char *const FOLDERS[] = {".", "../lib/profd", "../lib"};

char *heap_library_find(void)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    for (size_t i = 0; program && i < ARRAY_SIZE(FOLDERS); i++) {
        AUTO_FREE char *path =
            xasprintf("%.*s%s/" HEAP_LIBRARY_NAME, (int)(text_basename(program) - program), program,
                      FOLDERS[i]);
        char *found = realpath(path, NULL);
        if (found)
            return found;
    }
    return NULL;
}
