// The state that the steps of inlined_copy_trace share.
#pragma once

#include "probe/copy.h"

enum node_mark {
    MARK_OWN = 1 << 0,    // in the copy's ranges
    MARK_NESTED = 1 << 1, // in a call that is inlined into the copy
    MARK_IN_OWN_LOOP = 1 << 2,
    MARK_IN_CALLERS_LOOP = 1 << 3,
    MARK_CALLERS_HEAD = 1 << 4,
    MARK_ENTRY = 1 << 5,
    MARK_AFTER_ENTRY = 1 << 6,
    MARK_IN_CALL = 1 << 7,
    MARK_SEEN = 1 << 8, // scratch
};

typedef VEC(const struct flow_loop *) loop_list;

struct trace {
    const struct inlined_copy *copy;
    const struct flow *flow;
    struct probe_site *site;
    uint16_t *marks; // of each node
    node_list own, entries;
    loop_list own_loops;
    loop_list callers_loops; // those that hold some of the copy
    bool has_repeats;        // of one effect
};

static inline bool trace_has(const struct trace *trace, uint32_t node, unsigned marks)
{
    return trace->marks[node] & marks;
}

// Fills `entries` and marks them, and adds the doubts that their choice leaves.
void trace_find_entries(struct trace *trace);
