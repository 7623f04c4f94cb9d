// The control flow of one function, as a graph whose nodes are its instructions in address order.
#pragma once

#include "probe/code.h"

#define NO_NODE UINT32_MAX
// The largest functions of clang, V8 and CPython have under 100,000.
#define FLOW_MAX_NODES 500000

typedef VEC(uint32_t) node_list;

struct flow_node {
    struct instruction instruction;
    node_list successors, predecessors;
    bool is_reachable; // from the function's entry; an exception's landing pad is not
    bool leaves;       // it returns, or may jump to another function
    bool is_guessed;   // its successors are a guess
};

// The cycle that one backward edge closes. Nested loops may share a head.
struct flow_loop {
    uint32_t head, latch;
    node_list body; // sorted
};

struct flow {
    VEC(struct flow_node) nodes;
    VEC(struct flow_loop) loops;
    uint32_t entry;
    bool is_incomplete; // it has too many loops, or guessed edges, to keep them all
};

// What is known about a function before it is decoded.
struct flow_outline {
    range_list ranges;       // the first starts at the entry
    address_list boundaries; // sorted; instructions start here, so decoding can resume
    address_list dead_ends;  // sorted; the return addresses of calls that never return
};
void flow_outline_free(struct flow_outline *outline);

// NULL if the function is too large or its entry is not code.
struct flow *flow_new(const struct code *code, const struct flow_outline *outline);
void flow_free(struct flow *flow);
DEFINE_CLEANUP(struct flow *, flow_free)

// The first node at or after an address, which may be one past the last.
uint32_t flow_node_from(const struct flow *flow, uint64_t address);
// The node that starts exactly there, or NO_NODE.
uint32_t flow_node_at(const struct flow *flow, uint64_t address);
// The node that always runs just after or before this one and at no other time, or NO_NODE.
uint32_t flow_next_in_line(const struct flow *flow, uint32_t node);
uint32_t flow_previous_in_line(const struct flow *flow, uint32_t node);
// How many of a node's predecessors can run.
size_t flow_ways_in(const struct flow *flow, uint32_t node);
bool flow_loop_contains(const struct flow_loop *loop, uint32_t node);

static inline const struct instruction *flow_instruction(const struct flow *flow, uint32_t node)
{
    return &flow->nodes.items[node].instruction;
}

// Fills `loops` and `is_reachable`; a part of flow_new.
void flow_find_loops(struct flow *flow);

int compare_addresses(const void *a, const void *b);
int compare_nodes(const void *a, const void *b);
