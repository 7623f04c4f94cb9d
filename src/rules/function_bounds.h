// Where a file's functions begin and end, without the help of symbols: from .eh_frame, or else from
// the machine code. A function that the compiler has cut in pieces, such as a hot and a cold one,
// counts as several. An answer does not depend on what was asked before.
#pragma once

#include "object/elf_file.h"

struct function_bounds;

struct code_piece {
    uint64_t start, end;
};

// The file must outlive the result.
struct function_bounds *function_bounds_open(const struct elf_file *file);
void function_bounds_free(struct function_bounds *bounds);
DEFINE_CLEANUP(struct function_bounds *, function_bounds_free)

// The function that holds the address; without CFI it may go on past the piece's end. False if none
// is known, and the piece is then one around the address that has none.
bool function_bounds_find(struct function_bounds *bounds, uint64_t address,
                          struct code_piece *piece);
// The first stretch of code that was analyzed since the last call, or an empty one.
struct code_piece function_bounds_take_analyzed(struct function_bounds *bounds);
// Where the code that flows from an entry ends, within the piece that holds it.
uint64_t function_bounds_follow(struct function_bounds *bounds, uint64_t entry,
                                struct code_piece piece);
