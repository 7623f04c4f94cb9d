// Where a file's functions begin and end, without the help of symbols. A function that the compiler
// has cut in pieces, such as a hot and a cold one, counts as several.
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

// False if no function is known to hold the address. The piece is then one around it with none.
bool function_bounds_find(struct function_bounds *bounds, uint64_t address,
                          struct code_piece *piece);
