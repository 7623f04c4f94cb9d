// Where the calls of one inlined copy begin and end. docs/probes.md explains the method.
#pragma once

#include "probe/flow.h"

// What the line table says of one instruction.
struct source_position {
    uint32_t file, line, column; // line 0: it belongs to no line
    bool starts_row;             // false if it only inherits the position of the one before
};

// One DW_TAG_inlined_subroutine, in the flow of the function that holds it.
struct inlined_copy {
    const struct flow *flow;
    const struct source_position *positions; // of each node
    range_list ranges;
    range_list nested_ranges;  // of the calls that are inlined into it in turn
    node_list markers;         // where the compiler says that calls begin; gcc does, clang does not
    bool are_markers_complete; // the line table has them, so repeated ones are known too
    bool has_lost_condition;   // the caller's `if` around the call has no code
    bool is_optimized;
    bool is_loopless; // other copies show that the function has no loop of its own
};

// What the copy shows of the function itself, to be held against the other copies.
struct copy_evidence {
    bool is_optimized;
    bool has_own_loop;
    bool has_repeats; // which may be a loop of its own that was unrolled
    bool begins_with_own_loop;
    bool follows_branch; // nothing but a branch of the caller's decides whether it runs
    bool begins_at_join;
    bool has_no_code;
    uint32_t first_line; // the lowest of its own lines, or 0
};

// Adds points and doubts to the site, and sets its `shown_offset`.
struct copy_evidence inlined_copy_trace(const struct inlined_copy *copy, const struct code *code,
                                        struct probe_site *site);
