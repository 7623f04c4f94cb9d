// Finds the plan that userspace has left for a task's heap frames.
#pragma once

#include "heap_record.h"
#include "wake.h"

// By PID, or by the key that another plan gives.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_HEAP_PLANS);
    __type(key, __u32);
    __type(value, struct heap_plan);
} heap_plans SEC(".maps");

// By the file_key() of an executable, for processes that profd has not met yet.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_PROGRAM_PLANS);
    __type(key, __u64);
    __type(value, struct heap_plan);
} program_plans SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct planned_shapes);
} planned_shapes SEC(".maps");

// A hash of the sizes of the executable. Unlike its identity, they are in the CPU's cache anyway.
static __always_inline __u16 program_shape(struct task_struct *task)
{
    struct mm_struct *memory = task->mm;
    return mix(memory->end_code - memory->start_code, memory->end_data - memory->start_data) %
           PROGRAM_SHAPES;
}

static __noinline __u64 executable_key(struct task_struct *task)
{
    return file_key(BPF_CORE_READ(task, mm, exe_file));
}

// Spares most processes the search.
static __always_inline bool may_have_plan(struct task_struct *task)
{
    __u32 key = 0;
    __u64 shape = program_shape(task);
    const struct planned_shapes *shapes = bpf_map_lookup_elem(&planned_shapes, &key);
    return shapes && shapes->bits[shape / 64] >> shape % 64 & 1;
}

// A forked child need not wait until it is recognized itself.
static __noinline const struct heap_plan *find_plan(struct task_struct *task, __u32 pid)
{
    __u64 start_stack = task->mm->start_stack;
    if (!start_stack)
        return NULL;
    const struct heap_plan *plan = bpf_map_lookup_elem(&heap_plans, &pid);
    struct task_struct *parent = task->real_parent;
    if (!plan && parent->mm->start_stack == start_stack) {
        pid = visible_pid(parent);
        plan = bpf_map_lookup_elem(&heap_plans, &pid);
    }
    if (plan && plan->start_stack == start_stack)
        return plan;
    __u64 executable = executable_key(task);
    plan = bpf_map_lookup_elem(&program_plans, &executable);
    return plan && (!plan->start_stack || plan->start_stack == start_stack) ? plan : NULL;
}
