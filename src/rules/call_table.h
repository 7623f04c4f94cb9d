// The table that derived steps are checked against: where calls end, and where their callees lie.
#pragma once

#include "rules/file_program.h"
#include "unwind/rule_tables.h"

// Adds the table of the view RULE_VIEW_CALLS that holds an offset. `arch` may be NULL.
void call_table_add(struct file_program *code, const struct elf_file *file, const struct arch *arch,
                    uint64_t offset, struct rule_tables *tables);
