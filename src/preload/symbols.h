// The dynamic symbols of the loaded libraries. dlsym() would allocate, overwrite what dlerror() has
// to say, and need libdl before glibc 2.34.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct definition {
    void *address;        // NULL if no library has it
    bool is_in_allocator; // its library defines malloc()
    bool is_shadowed;     // the program or an earlier library has it too
};

// What each name would mean without this library. `found` starts as zeros.
void symbols_find_next(const char *const *names, struct definition *found, size_t count);
// From now on, the loader does not see this library's definitions of the names that are not
// `is_in_allocator`. Keeps errno.
void symbols_withdraw(const char *const *names, const struct definition *found, size_t count);
