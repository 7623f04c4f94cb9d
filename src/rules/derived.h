// Turns an analysis of machine code into tables of rules.
#pragma once

#include "code/effects.h"
#include "unwind/rule_tables.h"

// In addresses, which are `bias` more than file offsets.
struct derived_range {
    uint64_t bias;
    uint64_t start, end;           // of the tables; as offsets, these are multiples of their size
    uint64_t code_start, code_end; // of the analysis, within the program
};

// Adds tables of the view RULE_VIEW_DERIVED. With an empty range of code, `program` is not read.
void derived_add_tables(const struct program *program, const struct derived_range *range,
                        struct rule_tables *tables);
