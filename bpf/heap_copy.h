// Gathers the heap frames of a process for which userspace has left a plan.
#pragma once

#include "python.h"
#include "target.h"

// A slot is taken only if its CPU's own was preempted, or there are more CPUs than slots.
#define SCRATCH_TRIES 3
// In place of a slot.
#define NO_PLAN (~0U)
#define NO_SCRATCH (~1U)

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

// NULL unless the slot is a real one.
static __always_inline struct heap_scratch *scratch_in(__u32 slot)
{
    return bpf_map_lookup_elem(&heap_scratches, &slot);
}

static __noinline __u32 take_scratch(struct task_struct *task, __u32 pid, __u64 start_stack)
{
    struct heap_plan *plan = find_plan(task, pid, start_stack);
    if (!plan)
        return NO_PLAN;
    for (__u32 i = 0; i < SCRATCH_TRIES; i++) {
        __u32 slot = (bpf_get_smp_processor_id() + i) % config.heap_scratch_count;
        struct heap_scratch *scratch = scratch_in(slot);
        if (!scratch || __sync_lock_test_and_set(&scratch->is_taken, 1))
            continue;
        scratch->plan = *plan;
        scratch->used = scratch->failed_reads = 0;
        scratch->round++;
        scratch->tid = task->pid;
        scratch->thread_pointer = thread_pointer(task, false);
        return slot;
    }
    return NO_SCRATCH;
}

// Returns the slot to give to finish_heap().
static __always_inline __u32 gather_heap(struct task_struct *task, bool is_other, __u32 pid,
                                         __u64 start_stack)
{
    __u32 slot = take_scratch(task, pid, start_stack);
    struct heap_walk walk = {scratch_in(slot), is_other ? task : NULL};
    if (walk.scratch && walk.scratch->plan.kind == HEAP_PYTHON)
        copy_python_frames(&walk, is_other);
    return slot;
}

// Not static, so that the verifier checks it once, and not once for each path that leads to it.
int gather_own_heap(__u32 pid, __u64 start_stack);
__noinline int gather_own_heap(__u32 pid, __u64 start_stack)
{
    return gather_heap(bpf_get_current_task_btf(), false, pid, start_stack);
}

static __always_inline __u32 heap_size(__u32 slot)
{
    struct heap_scratch *scratch = scratch_in(slot);
    return scratch ? scratch->used : 0;
}

// Moves the bytes into the record, if one was reserved, and frees the slot.
static __always_inline void finish_heap(__u32 slot, struct bpf_dynptr *ring,
                                        struct sample_record *record, __u32 offset)
{
    struct heap_scratch *scratch = scratch_in(slot);
    if (record) {
        record->heap_kind = scratch ? scratch->plan.kind : slot == NO_PLAN ? HEAP_NONE : HEAP_LOST;
        record->heap_size = scratch ? scratch->used : 0;
    }
    if (!scratch)
        return;
    if (record)
        bpf_dynptr_write(ring, offset, scratch->bytes, at_most(scratch->used, MAX_HEAP_BYTES), 0);
    __sync_lock_test_and_set(&scratch->is_taken, 0);
}
