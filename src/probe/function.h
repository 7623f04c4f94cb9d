// A function that DWARF describes, decoded and laid beside its line table.
#pragma once

#include "probe/copy.h"
#include "probe/dwarf_search.h"

struct line_row {
    uint64_t address;
    const char *file;
    struct source_position position;
    bool is_statement;
};

struct function {
    struct flow_outline outline;
    struct flow *flow;
    VEC(struct line_row) rows;         // within the function, in the table's order
    struct source_position *positions; // of each node
    bool is_optimized;
};

// False if it has no code that can be followed. Free it either way.
bool function_load(struct function *function, const struct code *code, Dwarf_Die *die);
void function_free(struct function *function);

// Fills `copies`, which has one item for each of the holder's. Returns false if gcc marks the
// beginning of a call that none of them accounts for.
bool function_describe_copies(const struct function *function, struct holder *holder,
                              struct inlined_copy *copies);
void inlined_copy_free(struct inlined_copy *copy);
