// The functions of a .symtab or .dynsym, by address.
#pragma once

#include "object/symbols.h"
#include "symbol/ranges.h"

struct symbol_table {
    struct elf_symbols symbols;
    struct ranges functions; // built by the first lookup
    bool is_indexed;
};

void symbol_table_free(struct symbol_table *table);
// The name of the function that holds the address, with its "@VERSION" if it has one; or NULL.
// Narrows `span` to where that holds.
const char *symbol_table_find(struct symbol_table *table, uint64_t address, struct span *span);
// Where the last function before the address starts, if its symbol has no size; else 0.
uint64_t symbol_table_find_unsized(struct symbol_table *table, uint64_t address);
// The name of the GNU indirect function whose resolver starts at the address, or NULL.
const char *symbol_table_find_indirect(struct symbol_table *table, uint64_t address);
