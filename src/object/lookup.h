// Looks up a few symbols of an ELF file by name.
#pragma once

#include "object/elf_file.h"

#define MAX_LOOKUP_NAMES 64
// Enough for the table of offsets that CPython keeps for debuggers.
#define MAX_SYMBOL_BYTES 1024
#define MAX_CODE_SEGMENTS 4

struct found_symbol {
    uint64_t address; // as linked; 0 if the file does not define it
    uint64_t size;
    uint64_t byte_count;
    uint8_t bytes[MAX_SYMBOL_BYTES]; // how a variable begins in the file, before relocation
};

struct code_segment {
    uint64_t offset, size, address;
};

// It has no pointers, so a worker can send it as it is.
struct symbol_lookup {
    struct code_segment segments[MAX_CODE_SEGMENTS];
    struct found_symbol symbols[]; // one for each name
};

static inline size_t symbol_lookup_size(size_t count)
{
    return sizeof(struct symbol_lookup) + count * sizeof(struct found_symbol);
}

// Fills a zeroed lookup, from the dynamic symbols and then from the full table.
void symbol_lookup_fill(struct symbol_lookup *lookup, const struct elf_file *file,
                        const char *const *names, size_t count);
// What to add to a linked address, given that the file's `offset` is mapped as code at `start`.
bool symbol_lookup_bias(const struct symbol_lookup *lookup, uint64_t start, uint64_t offset,
                        uint64_t size, uint64_t *bias);
