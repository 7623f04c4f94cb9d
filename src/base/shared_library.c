#include "base/shared_library.h"

#include <dlfcn.h>
#include <string.h>

int shared_library_load(const char *soname, const char *package, const char *const *names,
                        void *functions, struct error *error)
{
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(error, ENOENT, "%s (install %s)", dlerror(), package);
    for (size_t i = 0; names[i]; i++) {
        void *function = dlsym(library, names[i]);
        if (!function)
            return error_set(error, ENOSYS, "%s lacks %s (upgrade %s)", soname, names[i], package);
        memcpy((char *)functions + i * sizeof(function), &function, sizeof(function));
    }
    return 0;
}
