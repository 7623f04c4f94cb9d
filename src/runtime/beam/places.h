// Reads what the recipe of modules.h has emitted for an address, and keeps it for later samples.
#pragma once

#include "runtime/beam/innermost.h"
#include "runtime/recipe/plan.h"

struct beam_address {
    uint64_t address;
    uint32_t location;     // INTERN_NONE if no function has it
    struct beam_exit exit; // only of the innermost function
};

// The output's reader fails if it cannot be had.
struct beam_address beam_read_address(struct recipe_output *output, struct frame_table *table,
                                      enum beam_convention convention, bool is_innermost);
