// What HotSpot does not record of its code: the way to the caller at each instruction. It is
// worked out from the code, because unused words of a frame hold return addresses of earlier calls,
// which no check can tell from the real one.
#pragma once

#include "base/vec.h"
#include "runtime/hotspot/entry_states.h"

enum source_kind {
    SOURCE_NONE,
    SOURCE_VALUE,  // a register plus an offset
    SOURCE_MEMORY, // the word at that address
};

// How to get a value from a thread's registers and stack.
struct value_source {
    int32_t offset;
    uint8_t kind, base;
    uint16_t base_slot; // with BASE_IN_STACK
};

// In place of a register: the word that lies `base_slot` above the stack pointer.
#define BASE_IN_STACK NO_REGISTER

struct frame_edge {
    uint32_t start, end; // in the code
    struct value_source pc, sp, fp;
    bool has_frame_pointer; // it has been set, just below the return address
};

typedef VEC(struct frame_edge) frame_edge_list;

// Adds the edges in order. In a method, there are none where just the whole frame is on the stack.
// Returns false if the code is too intricate.
bool frame_edges_add(frame_edge_list *edges, struct reader code,
                     const struct code_outline *outline);
// NULL if there is none.
const struct frame_edge *frame_edges_find(const frame_edge_list *edges, uint64_t position);
