// Where a file's functions begin, for code that has no CFI.
#pragma once

#include "object/elf_file.h"

struct function_starts;

struct function_starts *function_starts_new(const struct elf_file *file);
void function_starts_free(struct function_starts *starts);
// The start of the function that holds an address. False if the file does not tell.
bool function_starts_find(const struct function_starts *starts, uint64_t address, uint64_t *start);
