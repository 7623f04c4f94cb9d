// The rules for some stretches of one file, as flat rows: what a worker makes, and the cache takes.
//
// A region's table holds what the file's own tables say, and has holes where they say nothing. A
// patch has no holes. It is small, since a rule that comes from the code holds for one byte.
//
// Encoded, they are the number of units in a `rule_set` as a word, those units, and for each table
// its head and its rows.
#pragma once

#include "base/buffer.h"
#include "unwind/rule_set.h"

// Each table starts at a multiple of its size.
#define RULE_REGION_SIZE (32 * KIB)
#define RULE_PATCH_SIZE 64
// Compiled C++ has about 700. Past this, the rest of a region is a hole.
#define MAX_TABLE_ROWS 8192

struct rule_table_head {
    uint64_t start;
    uint32_t size, row_count;
};

// It begins where the row before it ends, and a table's last one ends with the table.
struct rule_row {
    uint16_t last : 15;      // of its offsets, counted from the table's start
    uint16_t lacks_call : 1; // at its end, so the offset after `last` is no return address
    uint16_t rule;           // its number, or RULE_UNKNOWN in a hole
};

// A zeroed one is empty.
struct rule_tables {
    struct rule_set rules;
    VEC(struct rule_table_head) heads;
    VEC(struct rule_row) rows;
};

void rule_tables_free(struct rule_tables *tables);

void rule_tables_begin(struct rule_tables *tables, uint64_t start, uint32_t size);
// Extends the latest table up to `end`, which counts from its start. A NULL draft makes a hole.
void rule_tables_add_row(struct rule_tables *tables, size_t end, const struct rule_draft *draft,
                         bool lacks_call);
// Whether there is a table of this size for an offset, and whether any has a rule for it.
bool rule_tables_have_table(const struct rule_tables *tables, uint64_t offset, uint32_t size);
bool rule_tables_have_rule(const struct rule_tables *tables, uint64_t offset);

void rule_tables_encode(const struct rule_tables *tables, struct buffer *out);
