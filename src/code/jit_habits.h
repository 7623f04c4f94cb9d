// What JITs do and compilers do not.
#pragma once

#include "code/graph.h"

// They put pointers and sizes between their functions. `follows_code` tells that the instruction
// before goes on to this address.
bool jit_has_data_at(const struct program *program, uint64_t address, bool follows_code);
// For an indirect call.
bool jit_callee_pops_word(const struct graph *graph, uint32_t call);
