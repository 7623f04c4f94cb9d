// The rules for some stretches of one file, as flat rows: what a worker makes, and the cache takes.
//
// A file is seen in four views, and the top bits of an offset say which is meant. Its own tables
// have holes until all of them have been read. The other views have none.
//
// Encoded, they are the number of units in a `rule_set` as a word, those units, and for each table
// its head and its rows.
#pragma once

#include "base/buffer.h"
#include "unwind/rule_set.h"

#define RULE_VIEW_MASK (3ULL << 62)
#define RULE_VIEW_DERIVED (1ULL << 62)   // the rules that its machine code shows
#define RULE_VIEW_CALLS (2ULL << 62)     // a row for each call, with a reach in place of a rule
#define RULE_VIEW_GO_FRAMES (3ULL << 62) // with an enum go_code in place of a reach

// What tells the frames of Go's own heap samples apart.
enum go_code {
    GO_CODE_KNOWN = 1 << 0, // always set
    GO_CODE_INLINED = 1 << 1,
    GO_CODE_CALL_SITE = 1 << 2,  // the first byte of an instruction that stands for an inlined call
    GO_CODE_OF_RUNTIME = 1 << 3, // by its innermost call
    GO_CODE_ROOT = 1 << 4,
    GO_CODE_IN_RUNTIME = 1 << 5, // by its function, whatever was inlined into that
};

static inline bool view_has_rules(uint64_t offset)
{
    return (offset & RULE_VIEW_MASK) < RULE_VIEW_CALLS;
}

// Each table starts at a multiple of its size. Deriving is dear, so those tables are patches.
#define RULE_REGION_SIZE (32 * KIB)
#define RULE_PATCH_SIZE (4 * KIB)

static inline size_t rule_table_size(uint64_t offset)
{
    return (offset & RULE_VIEW_MASK) == RULE_VIEW_DERIVED ? RULE_PATCH_SIZE : RULE_REGION_SIZE;
}

// Where a callee's code lies, counted from the last byte of its call, in 16 bits that are never 0:
// the logarithm of its length, and its start modulo 64 KiB, both in steps of 16 bytes.
#define CALL_REACH_START_BITS 12
#define CALL_REACH_STEP_BITS 4
#define CALL_REACHES_ANYWHERE UINT16_MAX
uint16_t call_reach_of(uint64_t first, uint64_t last);

static inline bool call_reaches(uint16_t reach, uint64_t distance)
{
    uint64_t into = ((distance >> CALL_REACH_STEP_BITS) - reach) % (1U << CALL_REACH_START_BITS);
    return !(into >> (reach >> CALL_REACH_START_BITS));
}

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

void rule_tables_begin(struct rule_tables *tables, uint64_t start);
// Extends the latest table up to `end`, which counts from its start. A NULL draft makes a hole.
void rule_tables_add_row(struct rule_tables *tables, size_t end, const struct rule_draft *draft,
                         bool lacks_call);
// For a table of calls. Unless a call ends with it, end it with the second.
void rule_tables_add_call(struct rule_tables *tables, size_t end, uint16_t reach);
void rule_tables_end_calls(struct rule_tables *tables);
bool rule_tables_have_rule(const struct rule_tables *tables, uint64_t offset);

void rule_tables_encode(const struct rule_tables *tables, struct buffer *out);
