// Where a file's functions begin, for code that has no CFI. What has been read does not point into
// the file, so it can be kept while that is closed.
#pragma once

#include "base/u64map.h"
#include "object/elf_file.h"

// A zeroed one has read nothing.
struct function_starts {
    struct u64map windows;
    size_t memory;
};

// Leaves it empty and usable.
void function_starts_free(struct function_starts *starts);
// The start of the function that holds an address. False if the file does not tell.
bool function_starts_find(struct function_starts *starts, const struct elf_file *file,
                          uint64_t address, uint64_t *start);
