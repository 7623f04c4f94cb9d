// What the compilers record of a method's machine code: which IL each part came from.
#pragma once

#include "runtime/dotnet/pdb.h"

enum bounds_format {
    BOUNDS_IN_NIBBLES,
    BOUNDS_IN_BITS, // from .NET 10 on
};

// The JIT puts other things first. Returns the address of what follows them, or 0.
uint64_t debug_info_skip_extras(struct remote *remote, uint64_t address, unsigned version);
// Adds the lines of the machine code, given those of the IL.
void debug_info_map_lines(struct remote *remote, uint64_t address, enum bounds_format format,
                          const line_list *il_lines, line_list *lines);
