// The names of one process's JIT code. An entry ends all earlier ones that it overlaps.
#pragma once

#include "runtime/frames.h"
#include "runtime/jit/entries.h"
#include "runtime/jit/range_set.h"

#define MAX_CODE_MAP_MEMORY (32 * MIB)
#define MAX_ALL_CODE_MAPS_MEMORY (128 * MIB)

// One function's unwind data, in .eh_frame's format.
struct unwind_data {
    uint64_t start, end; // of the function
    uint64_t key;        // differs where the data does
    uint64_t position;   // where to read it
    uint64_t address;    // what its pointers are relative to
    uint64_t size;
};

// Zeroed but for `shared_memory`, it is empty.
struct code_map {
    void *tree;
    size_t memory;
    size_t *shared_memory; // of all maps
};

// Leaves it empty and usable.
void code_map_clear(struct code_map *map);
// Returns false if there is no room; then the code has no name. The addresses that lose a name are
// added to `ended`, unless that is NULL.
bool code_map_add(struct code_map *map, const struct jit_entry *entry, range_set *ended);
// NULL if there is none. It holds until the map changes.
struct runtime_function *code_map_find(const struct code_map *map, uint64_t address);
// False if there is none. Its position is in the jitdump.
bool code_map_find_unwind_data(const struct code_map *map, uint64_t address,
                               struct unwind_data *data);
