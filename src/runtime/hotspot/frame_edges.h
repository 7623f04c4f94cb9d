// What HotSpot does not record of a compiled method, found in the x86-64 code that C1 and C2 emit:
// above all the edges, at which its frame is not yet, or no longer, on the stack.
#pragma once

#include "base/reader.h"
#include "base/vec.h"

struct frame_edge {
    uint32_t start, end; // in the code
    uint32_t depth;      // bytes above the stack pointer that come before the return address
    bool has_saved_fp;   // just below the return address
};

typedef VEC(struct frame_edge) frame_edge_list;

// Adds the prologue at the reader's position. The frame's size includes the return address.
void frame_edges_of_entry(frame_edge_list *edges, struct reader code, uint32_t frame_size);
// Both add every epilogue: of a Java method, and of the wrapper around a native one.
void frame_edges_of_exits(frame_edge_list *edges, struct reader code, uint32_t frame_size);
void frame_edges_of_jni_exits(frame_edge_list *edges, struct reader code);
// Finds none unless C2 compiled the stub, and gave it room for local variables.
void frame_edges_of_stub(frame_edge_list *edges, struct reader code, uint32_t frame_size);
// If the reader is at a safepoint poll that a jump back follows, the jump's position; or else 0.
size_t loop_jump_after_poll(struct reader code);
// Where the call that ends at the reader's end leads, or 0. That end is at `return_address`.
uint64_t call_target_before(struct reader code, uint64_t return_address);

#define LONGEST_CALL_SIZE 13
