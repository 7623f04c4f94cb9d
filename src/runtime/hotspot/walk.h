// Steps from a frame of a JVM's generated code to its caller, and says which methods the
// frame stands for.
#pragma once

#include "runtime/hotspot/jvm.h"
#include "unwind/unwinder.h"

// In one sample, with those that are inlined.
#define MAX_ACTIVATIONS (8 * (size_t)MAX_USER_FRAMES)

// One method's share of a frame. It is hashed, so it has no padding.
struct activation {
    uint64_t method;
    uint64_t bytecode; // or NO_BYTECODE
    // In an interpreted frame, the address of the bytecode: as saved in the frame, and as found in
    // the register, which is newer unless it holds something else just now.
    uint64_t saved_position, live_position;
};

typedef VEC(struct activation) activation_list;

struct java_walk {
    struct jvm *jvm;
    activation_list activations;   // each step adds its frame's, innermost first
    char stub[MAX_BLOB_NAME_SIZE]; // the name of the last step's frame, if it has no activations
    uint64_t java_caller;          // where the last step led, if it was from a method
    // Set by a step from an instruction that may be its innermost activation's or an inlined
    // callee's.
    bool may_be_inlined;
    bool is_in_continuation_stub; // so the step has failed, and is left to continuations_step()
};

// The frame must lie in the code cache.
void java_walk_step(struct java_walk *walk, const struct unwind_input *input,
                    struct unwind_step *step);
// Adds the activations of a scope and its callers.
void java_walk_add_scopes(struct java_walk *walk, const struct blob *blob, uint32_t index);
