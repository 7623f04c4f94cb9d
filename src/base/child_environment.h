// What profd's own child processes get of its environment, which may hold secrets.
#pragma once

#include "base/vec.h"

// Appends LD_LIBRARY_PATH, the variables whose names match a shell pattern in `wanted`, and NULL.
// `wanted` ends with NULL, or is NULL.
void child_environment_fill(string_list *environment, const char *const *wanted);
