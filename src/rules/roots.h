// Code where the stack of a thread or a fiber begins, though its CFI, if it has any, does not say
// so. A root wins over every other rule.
#pragma once

#include "object/elf_file.h"

// In file offsets.
struct root {
    uint64_t start, end;
};

#define MAX_NAMED_ROOTS 4

struct roots {
    const struct elf_file *file;
    struct root named[MAX_NAMED_ROOTS];
    size_t named_count;
};

// The file must outlive the roots, which need no freeing.
struct roots roots_of(const struct elf_file *file);
// The first root with a byte in [from, to), cut to that range; without one, the empty range at
// `to`. Each needs a row of its own, which says whether it ends in a call.
struct root roots_find(const struct roots *roots, uint64_t from, uint64_t to);
