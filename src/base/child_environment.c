#include "base/child_environment.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/text.h"

void child_environment_fill(string_list *environment, const char *const *wanted)
{
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = xstrndup(*entry, strcspn(*entry, "="));
        bool is_wanted = text_equal(name, "LD_LIBRARY_PATH");
        for (const char *const *pattern = wanted; pattern && *pattern; pattern++)
            is_wanted |= fnmatch(*pattern, name, 0) == 0;
        if (is_wanted)
            vec_push(environment, xstrdup(*entry));
    }
    vec_push(environment, NULL);
}
