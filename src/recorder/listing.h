// Puts unwound samples into batches: their frames and their labels. It belongs to the thread that
// drains, and never waits.
#pragma once

#include "recorder/batch.h"
#include "runtime/runtimes.h"
#include "symbol/kernel_namer.h"

struct listing;

// A sample with its user stack.
struct unwound_sample {
    const struct sample *sample;
    struct process *process;
    const struct user_stack *stack;
    const struct stack_edits *edits;
};

// `kernel_namer` outlives it.
struct listing *listing_new(struct kernel_namer *kernel_namer);
void listing_free(struct listing *listing);

// Returns the sample's id in the batch.
uint32_t listing_add(struct listing *listing, struct batch *batch,
                     const struct unwound_sample *unwound);
