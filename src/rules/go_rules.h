// Unwind rules from Go's table of frame sizes. Frame pointers alone would skip the caller of a leaf
// that has no frame, and would know neither the runtime's roots nor its switches between stacks.
#pragma once

#include "object/go_table.h"
#include "unwind/arch.h"

// The draft's range is in addresses too. False if the table has no rule for the address; then it
// has none up to the draft's end.
bool go_find_rule(const struct go_table *table, const struct elf_file *file,
                  const struct arch *arch, uint64_t address, struct rule_draft *draft);
