// The runtimes that profd recognizes and has no module for.
#pragma once

#include "base/buffer.h"
#include "object/lookup.h"

struct unread_runtime {
    const char *symbol; // that only its file defines
    const char *name;
    const char *cure; // what makes it name its compiled code, or NULL
};

// Adds a group for each, as for symbol_match_find().
void unread_runtimes_add_groups(struct buffer *groups);
// In a worker: notes in `lookup->facts` which of them the file holds, if any.
void unread_runtime_examine(const struct elf_file *file, struct symbol_lookup *lookup);
// What that has found, or NULL.
const struct unread_runtime *unread_runtime_of(const struct symbol_lookup *lookup);
