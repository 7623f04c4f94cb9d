// Keeps up with what one process publishes. The kernel reports no such mapping, so profd looks for
// it now and then, while the process is being sampled. It belongs to the thread that drains.
#pragma once

#include "base/errand.h"
#include "process/process.h"
#include "runtime/trace/published.h"
#include "sample_record.h"

// A zeroed one has seen nothing.
struct context_watch {
    // The service's name and version stay as they were first found.
    struct published published;
    bool is_urgent; // set by a sample that cannot be understood without a fresh look

    uint64_t address, published_at;
    uint64_t ticket; // of the look that is under way
    bool is_awaited; // by the process's samples
    uint64_t first_look_at, last_look_at, urged_at, not_before;
    uint32_t samples;    // since the last look
    uint32_t generation; // of the mappings at that time
};

void context_watch_free(struct context_watch *watch);
// Comes with each sample, and starts a look if one is due. Returns a ticket for the sample to wait
// for, or 0. The watch must last as long as the process.
uint64_t context_watch_attend(struct context_watch *watch, struct process *process,
                              const struct sample_record *record, struct errand_runner *errands,
                              bool is_continuous);
