// Libraries that are loaded only by the process that needs them. Linking one would charge every
// command and every worker for it, and for all that it links.
#pragma once

#include "base/error.h"

// For a list of the form `#define FUNCTIONS(X) X(first) X(second)`.
#define SHARED_LIBRARY_MEMBER(name) __typeof__(name) *(name);
#define SHARED_LIBRARY_NAME(name) #name,

// Fills `functions`, a struct of one pointer for each name up to the NULL. The library stays loaded
// until the process ends. `package` is named as the cure.
int shared_library_load(const char *soname, const char *package, const char *const *names,
                        void *functions, struct error *error);
