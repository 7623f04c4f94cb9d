// Methods that were compiled ahead of time, and come in a PE image.
#pragma once

#include "runtime/dotnet/clr.h"

// Fills in the section's `image`.
bool ready_to_run_open(struct clr *clr, uint64_t module, struct code_section *section);
// Finds the last function that begins at or before an address.
bool ready_to_run_find(struct clr *clr, const struct code_section *section, uint64_t address,
                       struct found_function *found);
// The address of the debug information of the method that begins with a function, or 0.
uint64_t ready_to_run_debug_info(struct remote *remote, const struct code_section *section,
                                 uint32_t index);
