// An ELF section of relocations, read in place.
#pragma once

#include "object/symbols.h"

struct elf_relocations {
    struct reader entries;
    size_t count;
    uint8_t word_size;
    bool has_addends; // or else the places hold them
    struct elf_symbols symbols;
};

struct elf_relocation {
    uint64_t place, symbol, addend;
    uint32_t type;
};

// Empty unless the section holds relocations that the loader applies.
struct elf_relocations elf_relocations_in(const struct elf_file *file, const GElf_Shdr *section);
// Zeros past the end.
struct elf_relocation elf_relocations_get(const struct elf_relocations *table, size_t index);
