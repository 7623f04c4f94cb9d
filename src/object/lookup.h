// Looks up a few symbols of an ELF file by name.
#pragma once

#include "object/elf_file.h"

#define MAX_LOOKUP_NAMES 64
// Every program on the host is searched, and its first samples wait meanwhile.
#define MAX_SEARCHED_SYMBOLS ((size_t)500000)
// Enough for the table of offsets that CPython keeps for debuggers.
#define MAX_SYMBOL_BYTES 1024
#define MAX_CODE_SEGMENTS 4
// Enough for the few hundred constants that V8 keeps for debuggers.
#define MAX_RUNTIME_FACTS 2048

struct found_symbol {
    uint64_t address; // as linked; 0 if the file does not define it
    uint64_t size;
    uint64_t byte_count;
    uint8_t bytes[MAX_SYMBOL_BYTES]; // how a variable begins in the file, before relocation
};

struct code_segment {
    uint64_t offset, size, address;
};

struct symbol_lookup {
    struct code_segment segments[MAX_CODE_SEGMENTS];
    // The segment of its variables. Those after `initialized_size` start as zeros.
    uint64_t data_address, data_size, initialized_size;
    // As linked: a pointer that the loader relocates and nothing changes, and where it leads.
    uint64_t witness_at, witness_to;
    uint64_t is_musl;                                    // or else it was linked with glibc
    _Alignas(uint64_t) uint8_t facts[MAX_RUNTIME_FACTS]; // zeros, for a runtime's examiner to fill
    struct found_symbol symbols[];                       // one for each name
};

// It has no pointers, so a worker can send it as it is.
struct symbol_match {
    uint32_t group;
    uint16_t name_count;
    bool said_notice; // its holder's
    struct symbol_lookup lookup;
};

static inline size_t symbol_match_size(size_t name_count)
{
    return sizeof(struct symbol_match) + name_count * sizeof(struct found_symbol);
}

// Each line of `groups` is a group of names, each with a space after it. Looks up the first group
// whose first name the file defines, in the dynamic symbols and then in the full table. Returns a
// match to free, or NULL.
struct symbol_match *symbol_match_find(const struct elf_file *file, const char *groups);
// The same for this group, whichever of its names the file defines.
struct symbol_match *symbol_match_of_group(const struct elf_file *file, const char *groups,
                                           size_t group);
// A copy, to free, of a match that is not trusted. NULL unless it is one for these groups.
struct symbol_match *symbol_match_check(struct reader bytes, const char *groups);
// For examiners. Both take the dynamic symbols and then the full table, so one may be visited
// twice. They pass over symbols that the file does not define.
bool symbol_find(const struct elf_file *file, const char *name, GElf_Sym *symbol);
typedef void symbol_visitor(void *context, const char *name, const GElf_Sym *symbol);
void symbol_visit(const struct elf_file *file, const char *prefix, symbol_visitor *visit,
                  void *context);
bool is_linked_with_musl(const struct elf_file *file);
// What to add to a linked address, given that the file's `offset` is mapped as code at `start`.
bool symbol_lookup_bias(const struct symbol_lookup *lookup, uint64_t start, uint64_t offset,
                        uint64_t size, uint64_t *bias);
