// How profd has a worker list the functions in what a JIT has registered.
//
// A bundle is a file of `code_part`s, each followed by its bytes. Its listing has a `listed_part`
// for each, followed by its functions: a `listed_function` and a string. A function with a name
// comes from a symbol, and one with an empty string from the unwind data.
#pragma once

#include "base/macros.h"

// Larger ones are left out. With its head, one is still within what profd reads at once.
#define MAX_CODE_PART_SIZE (4 * MIB - KIB)
// Further functions are left out.
#define MAX_LISTING_SIZE (3 * MIB)

enum code_part_kind {
    CODE_PART_OBJECT, // an ELF file with the addresses at which its sections were loaded
    CODE_PART_EH_FRAME,
};

struct code_part {
    uint64_t kind;
    uint64_t address, size; // in the process
};

// With its head and its padding.
static inline size_t code_part_size(uint64_t size)
{
    return sizeof(struct code_part) + roundup(size, sizeof(uint64_t));
}

struct listed_part {
    uint64_t function_count;
    // Where .eh_frame can be read in the process, and what its pointers are relative to.
    uint64_t eh_frame_position, eh_frame_address, eh_frame_size;
};

struct listed_function {
    uint64_t start, size;
};
