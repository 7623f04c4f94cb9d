// Gathers the heap frames of a process for which userspace has left a plan.
#pragma once

#include "python.h"
#include "target.h"

// A slot is taken only if its CPU's own was preempted, or there are more CPUs than slots.
#define SCRATCH_TRIES 3

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_HEAP_PLANS);
    __type(key, __u32);
    __type(value, struct heap_plan);
} heap_plans SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct heap_scratch);
} heap_scratches SEC(".maps");

// A forked child need not wait until it is recognized itself.
static __always_inline struct heap_plan *find_plan(struct task_struct *task, __u32 pid,
                                                   __u64 start_stack)
{
    struct heap_plan *plan = bpf_map_lookup_elem(&heap_plans, &pid);
    struct task_struct *parent = task->real_parent;
    if (!plan && BPF_CORE_READ(parent, mm, start_stack) == start_stack) {
        pid = visible_pid(parent);
        plan = bpf_map_lookup_elem(&heap_plans, &pid);
    }
    return plan && plan->start_stack == start_stack ? plan : NULL;
}

static __always_inline struct heap_scratch *take_scratch(void)
{
    for (__u32 i = 0; i < SCRATCH_TRIES; i++) {
        __u32 slot = (bpf_get_smp_processor_id() + i) % config.heap_scratch_count;
        struct heap_scratch *scratch = bpf_map_lookup_elem(&heap_scratches, &slot);
        if (scratch && !__sync_lock_test_and_set(&scratch->is_taken, 1))
            return scratch;
    }
    return NULL;
}

static __always_inline void release_scratch(struct heap_scratch *scratch)
{
    if (scratch)
        __sync_lock_test_and_set(&scratch->is_taken, 0);
}

static __noinline struct heap_scratch *prepare_scratch(struct task_struct *task, __u32 pid,
                                                       __u64 start_stack)
{
    struct heap_plan *plan = find_plan(task, pid, start_stack);
    struct heap_scratch *scratch = plan ? take_scratch() : NULL;
    if (!scratch)
        return NULL;
    scratch->plan = *plan;
    scratch->used = scratch->failed_reads = 0;
    scratch->round++;
    scratch->tid = task->pid;
    scratch->thread_pointer = thread_pointer(task, false);
    return scratch;
}

// Returns a scratch to release, or NULL.
static __always_inline struct heap_scratch *copy_heap(struct task_struct *task, bool is_other,
                                                      __u32 pid, __u64 start_stack)
{
    struct heap_walk walk = {prepare_scratch(task, pid, start_stack), is_other ? task : NULL};
    if (walk.scratch && walk.scratch->plan.kind == HEAP_PYTHON)
        copy_python_frames(&walk, is_other);
    return walk.scratch;
}

static __always_inline void write_heap(struct heap_scratch *scratch, struct bpf_dynptr *ring,
                                       struct sample_record *record, __u32 offset)
{
    record->heap_kind = scratch ? scratch->plan.kind : HEAP_NONE;
    record->heap_size = scratch ? scratch->used : 0;
    if (scratch)
        bpf_dynptr_write(ring, offset, scratch->bytes, at_most(scratch->used, MAX_HEAP_BYTES), 0);
}
