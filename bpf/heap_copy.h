// Gathers the heap frames of a process for which userspace has left a plan. Each runtime's walker
// is a program of its own, so that none adds to the verifier's work on another, or on a source.
#pragma once

#include "plan_search.h"
#include "python.h"
#include "recipe.h"

// A slot is taken only if its CPU's own was preempted, or there are more CPUs than slots.
#define SCRATCH_TRIES 3
// Enough for the head of any part.
#define MIN_HEAP_PART 64
// In place of a slot.
#define NO_PLAN (~0U)
#define NO_SCRATCH (~1U)

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct heap_scratch);
} heap_scratches SEC(".maps");

// NULL unless the slot is a real one.
static __always_inline struct heap_scratch *scratch_in(__u32 slot)
{
    return slot < NO_SCRATCH ? bpf_map_lookup_elem(&heap_scratches, &slot) : NULL;
}

// A program stays on its CPU. It may be interrupted, but only by another source.
static __always_inline __u32 slot_to_try(__u32 attempt)
{
    return (bpf_get_smp_processor_id() + attempt) % config.heap_scratch_count;
}

static __always_inline __u64 own_mark(void)
{
    return bpf_get_current_pid_tgid() << 32 | (config.source + 1);
}

static __noinline __u32 take_scratch(struct task_struct *task)
{
    for (__u32 i = 0; i < SCRATCH_TRIES; i++) {
        __u32 slot = slot_to_try(i);
        struct heap_scratch *scratch = scratch_in(slot);
        if (!scratch || __sync_val_compare_and_swap(&scratch->owner, 0, own_mark()))
            continue;
        scratch->used = 0;
        scratch->parts = (struct heap_parts){0};
        scratch->tid = task->pid;
        scratch->thread_pointer = thread_pointer(task, false);
        return slot;
    }
    return NO_SCRATCH;
}

// Returns false if the earlier parts have left no room.
static __noinline bool begin_part(__u32 slot, __u32 part, const struct heap_plan *plan)
{
    struct heap_scratch *scratch = scratch_in(slot);
    if (!scratch || scratch->used > MAX_HEAP_BYTES - MIN_HEAP_PART)
        return false;
    scratch->plan = *plan;
    scratch->failed_reads = 0;
    scratch->round++;
    scratch->parts.plans[part % MAX_HEAP_PARTS] = plan->id;
    scratch->parts.starts[part % MAX_HEAP_PARTS] = scratch->start = scratch->used;
    return true;
}

// A tail call has no arguments.
static __noinline struct heap_scratch *own_scratch(void)
{
    for (__u32 i = 0; i < SCRATCH_TRIES; i++) {
        struct heap_scratch *scratch = scratch_in(slot_to_try(i));
        if (scratch && scratch->owner == own_mark())
            return scratch;
    }
    return NULL;
}

// A walker must be of the same type as the program that calls it, whose source names the section.
#define DEFINE_WALKER(kind, name)                                                                  \
    SEC(CAPTURE_SECTION)                                                                           \
    int walk_##name(void *context __attribute__((unused)))                                         \
    {                                                                                              \
        struct heap_walk walk = {.scratch = own_scratch()};                                        \
        if (walk.scratch && find_bias(&walk, bpf_get_current_task_btf(), false))                   \
            copy_##name##_frames(&walk, false);                                                    \
        return 0;                                                                                  \
    }
HEAP_WALKERS(DEFINE_WALKER)

#define POINT_AT_WALKER(kind, name) [kind] = (void *)&walk_##name,
struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, HEAP_KIND_COUNT);
    __uint(key_size, sizeof(__u32));
    __array(values, int(void *));
} heap_walkers SEC(".maps") = {.values = {HEAP_WALKERS(POINT_AT_WALKER)}};

// The walker takes the place of this function alone, and returns to its caller.
static __noinline int call_walker(void *context, __u32 kind)
{
    bpf_tail_call(context, &heap_walkers, kind);
    return 0;
}

// Returns a slot, which must be given to release_heap(). The kernel allows this only where the
// callers have less than 256 bytes on the BPF stack, and not in a callback.
static __noinline __u32 gather_own_heap(void *context, __u32 pid)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct heap_plan *plan = may_have_plan(task) ? find_plan(task, pid) : NULL;
    if (!plan)
        return NO_PLAN;
    __u32 slot = take_scratch(task);
    for (__u32 part = 0; part < MAX_HEAP_PARTS && plan && begin_part(slot, part, plan); part++) {
        call_walker(context, plan->kind);
        plan = plan->next ? bpf_map_lookup_elem(&heap_plans, &plan->next) : NULL;
    }
    return slot;
}

#define WALK_IF_OF_KIND(its_kind, name)                                                            \
    if (kind == (its_kind))                                                                        \
        copy_##name##_frames(&walk, true);

// The same for a program that may sleep. It can make no tail calls, so it needs a copy for each
// kind, which must be a constant, and follows only the first plan.
static __always_inline __u32 gather_other_heap(struct task_struct *task,
                                               const struct heap_plan *plan, enum heap_kind kind)
{
    __u32 slot = take_scratch(task);
    struct heap_walk walk = {.scratch = scratch_in(slot), .other = task};
    if (begin_part(slot, 0, plan) && walk.scratch && find_bias(&walk, task, true)) {
        HEAP_WALKERS(WALK_IF_OF_KIND)
    }
    return slot;
}

static __always_inline __u32 heap_size(__u32 slot)
{
    struct heap_scratch *scratch = scratch_in(slot);
    return scratch ? scratch->used : 0;
}

static __noinline void write_heap(__u32 slot, struct bpf_dynptr *ring, struct sample_record *record,
                                  __u32 offset)
{
    struct heap_scratch *scratch = scratch_in(slot);
    record->is_heap_lost = slot == NO_SCRATCH;
    record->heap_size = scratch ? scratch->used : 0;
    record->heap_parts = scratch ? scratch->parts : (struct heap_parts){0};
    if (scratch)
        bpf_dynptr_write(ring, offset, scratch->bytes, at_most(scratch->used, MAX_HEAP_BYTES), 0);
}

static __noinline void release_heap(__u32 slot)
{
    struct heap_scratch *scratch = scratch_in(slot);
    if (scratch)
        __sync_lock_test_and_set(&scratch->owner, 0);
}
