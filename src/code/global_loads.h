// The variables at fixed addresses that a function loads into general registers.
#pragma once

#include "base/reader.h"
#include "base/vec.h"

struct global_load {
    uint64_t instruction, variable;
    unsigned size; // 4 or 8
};

typedef VEC(struct global_load) global_load_list;

// For x86-64 and arm64. `code` holds instructions alone, and lies at `address`.
void global_loads_find(uint16_t machine, struct reader code, uint64_t address,
                       global_load_list *loads);
