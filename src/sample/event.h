// What comes out of a sampler. PIDs are those of profd's namespace, and times are monotonic.
#pragma once

#include <sys/types.h>

#include "base/macros.h"
#include "sample_record.h"

// It points into the ring, and holds only during the call that it is passed to.
struct sample {
    const struct sample_record *record;
    unsigned source;            // the index of one of the sampler's
    const __u64 *kernel_frames; // leaf first
    uint32_t kernel_depth;
    bool is_kernel_stack_cut;
    bool is_of_interrupt; // for a waker: its task had no part in it
    const uint8_t *stack; // the chunks of both parts
    const struct frame_link *links;
    const uint8_t *heap;
};

static inline bool sample_is_of_waker(const struct sample *sample)
{
    return sample->record->weight.tag == TAG_OF_WAKER;
}

enum change_kind {
    CHANGE_MAP,         // an executable mapping, in place of whatever was there
    CHANGE_EXEC,        // the mappings are gone
    CHANGE_FORK,        // a new process, with its parent's mappings
    CHANGE_EXIT,        // of the main thread; others may run on
    CHANGE_KERNEL_CODE, // a BPF program or a trampoline came or went
    CHANGE_LOST,        // from this time on, some changes were missed
};

// A sideband record.
struct change {
    enum change_kind kind;
    bool is_removed; // kernel code
    uint64_t time;
    uint64_t lost_until; // when a loss ended; 0 if it began at some unknown time before `time`
    pid_t pid, parent;
    uint64_t start, end, offset, inode;
    dev_t device;
    const char *path; // or the symbol of kernel code
};
