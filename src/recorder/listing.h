// Puts unwound samples into batches: their frames and their labels. It belongs to the thread that
// drains, and never waits.
#pragma once

#include "recorder/batch.h"
#include "recorder/settings.h"
#include "runtime/runtimes.h"
#include "symbol/kernel_namer.h"

struct listing;

// A sample with its user stack.
struct unwound_sample {
    const struct sample *sample;
    struct process *process;
    const struct user_stack *stack;
    const struct stack_edits *edits; // their table may be that of an earlier batch
    bool stack_is_whole; // whatever its ending says of the interpreter's or the kernel's frames
};

// `kernel_namer` outlives it. The letters of `errands` must have been opened when it is freed.
struct listing *listing_new(const struct recorder_settings *settings,
                            struct kernel_namer *kernel_namer, struct errand_runner *errands);
// Accepts NULL.
void listing_free(struct listing *listing);

// The batches of all sources share one location table, until it has grown too large.
struct batch *listing_new_batch(struct listing *listing);
// Says that the next batches begin a profile. That is the best time to replace the table, as a
// profile that spans two has its places twice.
void listing_begin_profile(struct listing *listing);

// Ties the kernel frames to the code that is there now, so call it as soon as a sample comes. The
// result stands for the sample in the calls below; its frames hold until the next call of this.
struct sample listing_pin(struct listing *listing, const struct sample *sample);
// Brings the labels of a sample's process up to date. Returns 0, or a ticket after which they may
// be better: call it again then. Unwind first: only an opened file shows whether it was deleted.
uint64_t listing_prepare(struct listing *listing, struct process *process,
                         const struct sample_record *record);
// For a waker that is no target: its kernel frames, on one frame with its name. Returns a sample's
// id.
uint32_t listing_add_outsider(struct listing *listing, struct batch *batch,
                              const struct sample *sample);
// As listing_prepare(), for a process that is to be profiled, which is also asked what it
// publishes.
uint64_t listing_prepare_chosen(struct listing *listing, struct process *process,
                                const struct sample_record *record);
// Returns the sample's id in the batch. It takes the labels that are known by now.
uint32_t listing_add(struct listing *listing, struct batch *batch,
                     const struct unwound_sample *unwound);
