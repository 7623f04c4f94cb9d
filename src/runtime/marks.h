// How a worker tells an interpreter in a file that has no symbols.
#pragma once

#include "object/elf_file.h"

// Whether the file's constants are worth a search: it takes all these functions from the C library,
// or is small and linked statically. The list ends with NULL.
bool marks_may_be_in(const struct elf_file *file, const char *const *imports);
// The file's constants from just after the first occurrence of `size` bytes, or a failed reader.
struct reader marks_find_text(const struct elf_file *file, const char *text, size_t size);

static inline bool marks_has_text(const struct elf_file *file, const char *text)
{
    return !marks_find_text(file, text, strlen(text)).failed;
}
