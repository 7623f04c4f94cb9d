// What reading the heap samples of a Go program needs from its file.
#pragma once

#include "object/go_heap_layout.h"
#include "object/go_table.h"
#include "unwind/rule_tables.h"

// In both, `table` may be NULL. This one needs no symbols.
struct go_heap_layout go_heap_find_layout(const struct elf_file *file,
                                          const struct go_table *table);
// Adds the table of the view RULE_VIEW_GO_FRAMES that holds an offset.
void go_heap_add_table(const struct elf_file *file, const struct go_table *table, uint64_t offset,
                       struct rule_tables *tables);
