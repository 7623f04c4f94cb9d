// Gives the samples of one process the ids of their spans, and the labels that the program has set.
// BPF copies both within each sample, by a recipe for each way of keeping them.
#pragma once

#include "runtime/runtimes.h"
#include "runtime/trace/watch.h"

struct trace_labeller;

struct trace_request {
    const struct runtime_host *host;
    const struct runtime_sample *sample;
    struct context_watch *watch;
    bool may_wait; // for files that are not on the stack to be examined
};

// Comes after each walk, and before the runtimes rewrite it. `*place` stays NULL while the
// process has shown no context.
void trace_label_sample(struct trace_labeller **place, const struct trace_request *request,
                        struct stack_edits *edits);
// Accepts NULL.
void trace_labeller_free(struct trace_labeller *labeller);
