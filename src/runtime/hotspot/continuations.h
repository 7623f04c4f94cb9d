// Virtual threads. One that has resumed has only its inner frames on its carrier's stack, and the
// outermost of these returns to a stub that thaws more.
#pragma once

#include "base/buffer.h"
#include "runtime/hotspot/walk.h"
#include "runtime/recipe/plan.h"

// Some of a walk's activations, which make one frame.
struct activation_run {
    uint32_t first, count;
};

// Zeroed at first, but for `is_musl`.
struct continuations {
    bool is_musl;
    struct recipe_plan plan; // only once a virtual thread has been seen
    uint64_t entry_pc, tried_at;

    // Of the sample in hand. What the stub stands for, innermost first; the last frame entered
    // them.
    VEC(struct activation_run) frames;
    bool is_whole;
    struct buffer copy, chunk;
};

void continuations_free(struct continuations *continuations);
// For a frame that java_walk_step() has left to it. It sets `frames` for the one that has them.
void continuations_step(struct continuations *continuations, struct java_walk *walk,
                        const struct runtime_sample *sample, struct unwind_step *step);
// Comes after each sample.
void continuations_end_sample(struct continuations *continuations,
                              const struct runtime_sample *sample, struct stack_edits *edits);
