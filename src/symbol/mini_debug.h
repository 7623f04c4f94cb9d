// .gnu_debugdata: a compressed ELF file with the symbols that stripping took away.
#pragma once

#include "object/elf_file.h"

// A zeroed one is empty.
struct mini_debug {
    struct elf_file *file;
    void *bytes;
};

bool mini_debug_open(struct mini_debug *mini, const struct elf_file *outer);
void mini_debug_free(struct mini_debug *mini);
