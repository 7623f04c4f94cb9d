// How a worker tells Lua or LuaJIT in a file that has no symbols.
#pragma once

#include "object/elf_file.h"

// Whether the file's constants are worth a search: it takes all these functions from the C library,
// or is small and linked statically. The list ends with NULL.
bool lua_may_be_in(const struct elf_file *file, const char *const *imports);
// The file's constants from just after the first occurrence of `size` bytes, or a failed reader.
struct reader lua_find_text(const struct elf_file *file, const char *text, size_t size);

static inline bool lua_has_text(const struct elf_file *file, const char *text)
{
    return !lua_find_text(file, text, strlen(text)).failed;
}
