// The runtimes that are known to generate code, and what to tell of a stack that ends in it.
#pragma once

#include "process/address_space.h"

struct jit_maker {
    const char *name;
    const char *const *files; // patterns for the name of the file that holds it; ends with NULL
    const char *obstacle;     // why all its stacks end in its code; NULL if they need not
    const char *cure;         // NULL if it has no option that helps
};

// NULL unless the process has exactly one.
const struct jit_maker *jit_maker_find(const struct address_space *space);
