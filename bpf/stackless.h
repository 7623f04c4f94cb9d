// Records that describe a task, and have no user stack.
#pragma once

#include "capture.h"

// Returns a zeroed record with room for `extra` bytes after it, or NULL if the ring is full.
static __always_inline struct sample_record *reserve_stackless(__u32 extra)
{
    struct sample_record *record = bpf_ringbuf_reserve(&samples, sizeof(*record) + extra, 0);
    if (!record) {
        count_lost(1);
        return NULL;
    }
#pragma unroll
    for (__u32 i = 0; i < sizeof(*record) / sizeof(__u64); i++)
        ((volatile __u64 *)record)[i] = 0;
    record->time = bpf_ktime_get_ns();
    record->source = config.source;
    return record;
}

// With what it takes to label and choose the process. The caller adds to it, and submits it.
static __always_inline struct sample_record *begin_level(struct task_struct *task, __u32 pid,
                                                         __u32 flags, bool is_other)
{
    struct sample_record *record = reserve_stackless(0);
    if (!record)
        return NULL;
    record->pid = pid;
    record->flags = flags | SAMPLE_IS_LEVEL;
    if (config.copies_stack_end && flags & SAMPLE_HAS_USER)
        record->flags |=
            copy_stack_end(record, &(struct stack_copy){.other = task}, task, is_other);
    describe_task(record, task, true);
    return record;
}
