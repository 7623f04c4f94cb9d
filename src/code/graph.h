// The instructions of a stretch of code, in order, and the jumps between them.
#pragma once

#include "base/vec.h"
#include "code/callees.h"

#define NO_NODE UINT32_MAX
// Unless they are built for size.
#define FUNCTION_ALIGNMENT 16
// Compiled code has about 250,000 in a MiB. The rest of a stretch is left out.
#define MAX_NODES 1250000

enum node_flag {
    NODE_IS_ENTRY = 1 << 0,      // a call leads here
    NODE_IS_TARGET = 1 << 1,     // a jump does
    NODE_IS_FAR_TARGET = 1 << 2, // from beyond another function's entry
    NODE_IS_CUT = 1 << 3,        // a call or system call that does not return
    NODE_LEAVES = 1 << 4,        // a jump that can only be a tail call
    NODE_BINDS = 1 << 5,         // the jump from a PLT to the dynamic linker
    NODE_IS_CHILD = 1 << 6,      // where only a new thread runs, after clone
    // The rest is found by trials.
    NODE_IS_START = 1 << 7,         // of a function, though no call leads here
    NODE_WAS_JOINED = 1 << 8,       // a jump has been followed here
    NODE_IS_DISPUTED = 1 << 9,      // branches lead here with frames that disagree
    NODE_HAS_MIXED_JUMPS = 1 << 10, // an owner whose indirect jumps have frames of several sizes
};

struct node {
    uint32_t position; // from the start of the stretch
    uint32_t target;   // of a jump within the stretch, or NO_NODE; what a call pops
    uint32_t clobbered;
    uint32_t first_move; // they end where those of the next node begin
    // The rest belongs to the trials.
    uint32_t frame; // one more than its id, where paths can meet; else 0
    uint32_t trial; // that first came here
    uint32_t owner; // the node that began to build its frame, or NO_NODE
    uint32_t doubt; // the last call on the way here that may not return, or NO_NODE
    uint16_t flags;
    uint8_t flow, callee;
};

struct graph {
    const struct arch *arch;
    uint64_t address;
    bool is_generated;
    size_t count;
    VEC(struct node) nodes; // with one more, an invalid one, for the end
    VEC(struct move) moves;
};

void graph_build(struct graph *graph, const struct program *program, uint64_t start, uint64_t end);
void graph_free(struct graph *graph);
// The first node from this one on that is no padding, or is led to.
uint32_t graph_skip_padding(const struct graph *graph, uint32_t index);
// How much it looks as if other code follows a call, because that never returns: from 0 up.
#define MAX_SUSPICION 5
int graph_suspicion_of(const struct graph *graph, uint32_t call);
// Most functions begin with one of these: a push of a caller's register, or room for variables.
bool graph_saves_register(const struct graph *graph, uint32_t index);
bool graph_lowers_stack(const struct graph *graph, uint32_t index);

static inline uint64_t graph_address_of(const struct graph *graph, uint32_t index)
{
    return graph->address + graph->nodes.items[index].position;
}

static inline bool node_jumps_within(const struct node *node)
{
    return !flow_is_call(node->flow) && node->target != NO_NODE;
}

static inline bool node_goes_on(const struct node *node)
{
    return flow_goes_on(node->flow) && !(node->flags & NODE_IS_CUT);
}

static inline bool node_starts_function(const struct node *node)
{
    return node->flags & (NODE_IS_ENTRY | NODE_IS_START);
}
