// Puts an interpreter's frames among the native ones. One call of its loop runs a group of frames,
// and the group takes that call's place.
#pragma once

#include "runtime/frames.h"
#include "unwind/unwinder.h"

struct interpreted_frame {
    uint32_t location; // INTERN_NONE for one that is not shown
    bool ends_group;   // the loop was called to run this one
};

struct splice {
    const struct user_stack *stack;
    const struct interpreted_frame *frames; // innermost first
    size_t count;
    bool is_whole; // no outer frames are missing
    bool (*is_loop)(const void *context, const struct user_stack *stack, size_t position);
    const void *context;
};

// Pairs groups with loops: from the root if both stacks are whole, as the innermost loop or group
// may be just starting or ending, and else from the leaf. Returns false if there is a loop, and no
// frame was put in.
bool splice_by_counting(const struct splice *splice, struct stack_edits *edits);

// For a runtime that tells where a group belongs: the position of the native frame that has a
// variable at this address, or the stack's depth.
size_t splice_find_holder(const struct user_stack *stack, uint64_t address);
