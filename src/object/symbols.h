// An ELF symbol table, read in place.
#pragma once

#include "object/elf_file.h"

struct elf_symbols {
    struct reader entries, strings;
    size_t count;
    bool is_64_bit;
};

// The table of type SHT_SYMTAB or SHT_DYNSYM; an empty one if it is missing or damaged.
struct elf_symbols elf_symbols_of_type(const struct elf_file *file, uint32_t type);
// The table in the section with this index.
struct elf_symbols elf_symbols_in_section(const struct elf_file *file, size_t index);
// Zeros past the end.
GElf_Sym elf_symbols_get(const struct elf_symbols *symbols, size_t index);
// "" if it has none.
const char *elf_symbols_name(const struct elf_symbols *symbols, const GElf_Sym *symbol);

// GNU's hash table of the dynamic symbols that a file defines. It has no buckets if it is missing.
struct elf_symbol_hash {
    uint32_t bucket_count, first;
    struct reader buckets, chains;
};

struct elf_symbol_hash elf_symbol_hash_of(const struct elf_file *file);
// For one with buckets. Zeros if the name is not there.
GElf_Sym elf_symbol_hash_find(const struct elf_symbol_hash *hash, const struct elf_symbols *symbols,
                              const char *name);
