// Only a walk finds the top of a fiber's stack. So a wide window is copied at first, and then as
// much as profd has seen the process need (recorder/stack_windows.h).
#pragma once

#include "plan_search.h"
#include "ring.h"
#include "stack_copy.h"

// By PID. Only userspace writes here.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, SEEN_SLOTS);
    __type(key, __u32);
    __type(value, struct stack_window);
} stack_windows SEC(".maps");

static long note_end(struct task_struct *task __attribute__((unused)), struct vm_area_struct *area,
                     __u64 *end)
{
    *end = area->vm_end;
    return 0;
}

// Trials must not fill the ring so far that other processes' samples are thinned.
static __always_inline __u64 trial_chunks(void)
{
    __u64 half = bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE) / 2, used = ring_bytes_used();
    __u64 share = used < half ? (half - used) / 4 / STACK_CHUNK_SIZE : 0;
    return share < TRIAL_WINDOW_CHUNKS ? share : TRIAL_WINDOW_CHUNKS;
}

// Returns the sample's flags.
static __noinline __u32 widen_window(struct stack_copy *copy, struct task_struct *task, __u32 pid,
                                     bool compat)
{
    __u32 slot = pid % SEEN_SLOTS;
    const struct stack_window *window = bpf_map_lookup_elem(&stack_windows, &slot);
    bool is_told = window && window->process == stack_window_owner(pid, task->mm->start_stack);
    __u64 chunks = is_told ? window->chunks : trial_chunks();
    __u32 flags = SAMPLE_HAS_WINDOW | (is_told ? 0 : SAMPLE_ON_TRIAL);
    if (chunks <= STACK_WINDOW_CHUNKS ||
        chunks + copy->parts[1].chunks + copy->parts[2].chunks > MAX_STACK_CHUNKS)
        return flags;

    // The stack ends with its mapping at the latest, and the next one may be a device's.
    __u64 start = copy->parts[0].address, end = 0;
    const __u64 *registers = (void *)bpf_task_pt_regs(task);
    __u64 sp = compat ? (__u32)registers[REGISTER_SP] : registers[REGISTER_SP];
    if (bpf_find_vma(task, sp, note_end, &end, 0) == 0) {
        // A thread's own stack whose top is out of reach would gain nothing, unless an interpreter
        // keeps its frames there, below which the walk ends.
        __u64 top = task->pid == task->tgid ? task->mm->start_stack : thread_pointer(task, compat);
        bool is_futile = top >= sp && top < end && !may_have_plan(task);
        __u64 left = is_futile ? 0 : chunks_between(start, end - 1);
        chunks = chunks < left ? chunks : left;
    } else if (!is_told) {
        return flags;
    }
    if (chunks > STACK_WINDOW_CHUNKS)
        copy->parts[0].chunks = chunks;
    return flags;
}
