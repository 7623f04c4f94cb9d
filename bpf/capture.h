// Puts the current task's registers and stacks into the ring. Every source of samples calls this,
// having defined CAPTURE_SECTION as the section of the program that does.
#pragma once

#include "fiber_stack.h"
#include "go_stack.h"
#include "heap_copy.h"
#include "stack_copy.h"
#include "wake.h"

// From a compiler up to the make that lasts.
#define MAX_ELDER_DISTANCE 4

char LICENSE[] SEC("license") = "Dual MIT/GPL";

// Several small functions here are not inlined, to keep their variables off the caller's stack.
// Linux 6.1 allows 512 bytes for all nested calls.

static __noinline bool is_in_exec(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

// Returns the flags that describe the user side. During exec the saved registers point into the
// wrong address space, and the kernel's workers for a process have none.
static __always_inline __u32 plan_user_side(struct stack_copy *copy, struct task_struct *task,
                                            __u32 pid, bool is_other)
{
    if (task->flags & PF_KTHREAD)
        return SAMPLE_KERNEL_THREAD;
    const __u64 *registers = (void *)bpf_task_pt_regs(task);
    __u64 sp = registers[REGISTER_SP], start_stack = task->mm->start_stack;
    if (task->flags & PF_EXITING || !start_stack || !sp || is_in_exec(task))
        return 0;
    // Some kernels declare only the low bits, and the verifier goes by that.
    bool compat = mode_is_compat(*(const __u16 *)&registers[REGISTER_MODE]);
    sp = compat ? (__u32)sp : sp;
    enum stack_reach reach = plan_stack_copy(copy, task, sp, start_stack, compat);
    // Go gives each thread that it runs on a signal stack.
    if (!compat && task->sas_ss_size)
        reach = is_other ? plan_other_go_stack(copy, task, reach)
                         : plan_own_go_stack(copy, task, reach);
    __u32 flags = reach == TOP_UNKNOWN ? widen_window(copy, task, pid, compat) : 0;
    if (reach != TOP_COVERED && !compat) {
        copy->frame = registers[REGISTER_FP];
        if (copy->frame - sp < MAX_LINK_DISTANCE)
            REPEAT_STEP(MAX_FRAME_LINKS, count_link, copy, is_other);
    }
    return flags | SAMPLE_HAS_USER | (compat ? SAMPLE_COMPAT : 0);
}

static __always_inline struct task_struct *eldest_in_cgroups(struct task_struct *task)
{
    for (int i = 0; i < MAX_ELDER_DISTANCE; i++) {
        struct task_struct *parent = task->real_parent;
        if (parent->cgroups != task->cgroups ||
            parent->thread_pid->level != task->thread_pid->level)
            break;
        task = parent;
    }
    return task;
}

// Not static, so that the verifier checks it once.
__u64 find_cgroup_elder(void);
__noinline __u64 find_cgroup_elder(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 set = (__u64)BPF_CORE_READ(task, cgroups) * 0x9e3779b97f4a7c15;
    return (set & ~0xffffffffULL) | visible_pid(eldest_in_cgroups(task));
}

// It changes whenever the process's mappings may have. Before Linux 6.4 it is always 0.
static __always_inline __u32 mapping_generation(struct task_struct *task)
{
    struct mm_struct *memory = task->mm;
    struct mm_struct___6_4 *old = (void *)memory;
    __u32 write_locks;
    if (bpf_core_field_exists(memory->mm_lock_seq))
        write_locks = memory->mm_lock_seq.sequence;
    else if (bpf_core_field_exists(old->mm_lock_seq))
        write_locks = old->mm_lock_seq;
    else
        return 0;
    // The count begins anew with each fork and exec.
    return mix(mix(task->group_leader->start_time, task->self_exec_id), write_locks);
}

static __always_inline void copy_task_name(char *out, struct task_struct *task)
{
    const __u64 *name = (const void *)task->comm;
    ((__u64 *)out)[0] = name[0];
    ((__u64 *)out)[1] = name[1];
}

// Generated code may have changed by the time that profd reads it. An executable's will not.
static __always_inline void copy_leaf_code(struct sample_record *record, struct task_struct *task,
                                           bool is_readable)
{
    __u64 address = record->registers[REGISTER_PC] & -LEAF_CODE_SIZE;
    if (is_readable && (address < task->mm->start_code || address >= task->mm->end_code))
        bpf_probe_read_user(record->leaf_code, LEAF_CODE_SIZE, (void *)address);
    else
        __builtin_memset(record->leaf_code, 0, LEAF_CODE_SIZE);
}

static __noinline void describe_task(struct sample_record *record, struct task_struct *task,
                                     bool is_other)
{
    bpf_probe_read_kernel(record->registers, sizeof(record->registers),
                          (void *)bpf_task_pt_regs(task));
    record->start_stack = task->mm->start_stack;
    record->tid = task->pid == task->tgid ? record->pid : visible_id(task);
    record->mapping_generation = mapping_generation(task);
    record->cgroup_id =
        is_other ? BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id) : bpf_get_current_cgroup_id();
    bool has_user = record->flags & SAMPLE_HAS_USER;
    copy_leaf_code(record, task, has_user && !is_other);
    bool is_new =
        has_user && !(record->flags & SAMPLE_IS_LEVEL) && has_new_code(record, task->mm->exec_vm);
    // The search is dear, and a process is labelled at its first sample.
    bool may_be_first = is_new || !(has_user || record->flags & SAMPLE_KERNEL_THREAD);
    __u64 elder = !is_other && config.has_cgroup_v1 && may_be_first ? find_cgroup_elder() : 0;
    record->program = is_new ? program_key(task, elder) : 0;
    record->executable = is_new ? executable_key(task) : 0;
    record->program_shape = program_shape(task);
    record->cgroup_elder = elder;
    record->cgroup_set = elder >> 32;
    record->mount_namespace = task->nsproxy->mnt_ns->ns.inum;
    copy_task_name(record->thread_name, task);
    copy_task_name(record->comm, task->group_leader);
}

static __noinline void describe_copy(struct sample_record *record, const struct stack_copy *copy,
                                     const struct sample_weight *weight)
{
    record->weight = *weight;
    record->link_count = copy->link_count;
    record->parts[0] = copy->parts[0];
    record->parts[1] = copy->parts[1];
    record->parts[2] = copy->parts[2];
    record->parked = copy->parked;
    record->goroutine = copy->goroutine;
    __builtin_memset(record->missing_chunks, 0, sizeof(record->missing_chunks));
}

static __noinline __u32 copy_kernel_stack(void *context, struct stack_copy *copy, bool is_other)
{
    const __u32 size = MAX_KERNEL_FRAMES * sizeof(__u64);
    void *frames = bpf_dynptr_data(&copy->record, sizeof(struct sample_record), size);
    if (!frames)
        return 0;
    long used = is_other ? bpf_get_task_stack(copy->other, frames, size, 0)
                         : bpf_get_stack(context, frames, size, 0);
    return used > 0 ? used / sizeof(__u64) : 0;
}

// The start of the arguments, which may lie close to the stack's end or have been moved anywhere.
static __always_inline void copy_title(struct sample_record *record, struct stack_copy *copy,
                                       struct task_struct *task, bool is_other, __u64 stack_end)
{
    __u64 start = BPF_CORE_READ(task, mm, arg_start), last = stack_end - TITLE_SIZE;
    start = start < last ? start : last;
    if ((is_other && !is_plain_memory(task, start + TITLE_SIZE - 1)) ||
        !read_stack(copy, is_other, record->title, TITLE_SIZE, start))
        __builtin_memset(record->title, 0, TITLE_SIZE);
}

// The path follows the environment, and is shorter than a page. Returns the flag for success.
static __noinline __u32 copy_stack_end(struct sample_record *record, struct stack_copy *copy,
                                       struct task_struct *task, bool is_other)
{
    const __u32 size = sizeof(record->stack_end);
    __u64 end = (BPF_CORE_READ(task, mm, env_end) | (PAGE_SIZE - 1)) + 1;
    copy_title(record, copy, task, is_other, end);
    return read_stack(copy, is_other, record->stack_end, size, end - size) ? SAMPLE_HAS_STACK_END
                                                                           : 0;
}

// Copies numbers onto themselves. The verifier then knows nothing of them, so the paths that chose
// them join, and it checks what follows once instead of once for each path.
static __always_inline void hide_from_verifier(void *numbers, __u32 size)
{
    bpf_probe_read_kernel(numbers, size, numbers);
}

// A recipe may know that the rest of the stack is of no use. A signal's handler is another matter.
static __noinline void shorten_stack_copy(struct stack_copy *copy, __u32 heap)
{
    const struct heap_scratch *scratch = scratch_in(heap);
    if (!scratch || scratch->plan.kind != HEAP_RECIPE || scratch->used == scratch->start ||
        copy->parts[1].chunks)
        return;
    __u64 chunks = chunks_between(copy->parts[0].address, scratch->machine.values[INPUT_STACK_END]);
    if (chunks <= copy->parts[0].chunks) {
        copy->parts[0].chunks = chunks;
        copy->link_count = 0;
        hide_from_verifier(copy->parts,
                           sizeof(*copy) - __builtin_offsetof(struct stack_copy, parts));
    }
}

// `heap` is a slot from gather_own_heap() or gather_other_heap(), and stays the caller's.
static __always_inline bool capture_task(void *context, struct task_struct *task, bool is_other,
                                         __u32 pid, __u64 now, bool in_kernel,
                                         const struct sample_weight *weight, __u32 heap)
{
    struct stack_copy copy = {.other = is_other ? task : NULL, .missing_page = ~0U};
    __u32 flags = plan_user_side(&copy, task, pid, is_other);
    hide_from_verifier(&flags, sizeof(flags));
    hide_from_verifier(copy.parts, sizeof(copy) - __builtin_offsetof(struct stack_copy, parts));
    shorten_stack_copy(&copy, heap);

    __u32 chunks = chunks_in_all(copy.parts);
    copy.offset =
        sizeof(struct sample_record) + (in_kernel ? MAX_KERNEL_FRAMES * sizeof(__u64) : 0);
    __u32 heap_offset =
        copy.offset + chunks * STACK_CHUNK_SIZE + copy.link_count * sizeof(struct frame_link);
    bpf_ringbuf_reserve_dynptr(&samples, heap_offset + heap_size(heap), 0, &copy.record);
    struct sample_record *record = bpf_dynptr_data(&copy.record, 0, sizeof(*record));
    if (!record) {
        bpf_ringbuf_discard_dynptr(&copy.record, BPF_RB_NO_WAKEUP);
        count_lost(1);
        return false;
    }

    write_heap(heap, &copy.record, record, heap_offset);
    record->time = now;
    record->source = config.source;
    record->pid = pid;
    record->flags = flags | (in_kernel ? SAMPLE_IN_KERNEL : 0);
    if (config.copies_stack_end && flags & SAMPLE_HAS_USER)
        record->flags |= copy_stack_end(record, &copy, task, is_other);
    record->kernel_depth = in_kernel ? copy_kernel_stack(context, &copy, is_other) : 0;
    describe_copy(record, &copy, weight);
    describe_task(record, task, is_other);

    write_stack(&copy, is_other);
    submit_record(&copy.record);
    return true;
}

struct capture {
    __u64 time;
    __u32 pid; // from current_target()
    __u32 heap;
    bool in_kernel;
};

// Apart, as the heap cannot be gathered below a frame as large as this one.
static __noinline bool capture_own_stacks(void *context, const struct capture *capture,
                                          const struct sample_weight *weight)
{
    return capture_task(context, bpf_get_current_task_btf(), false, capture->pid, capture->time,
                        capture->in_kernel, weight, capture->heap);
}

// Returns false, and counts the loss, if the ring is full. Its limits are those of
// gather_own_heap().
static __always_inline bool capture_sample(void *context, __u32 pid, __u64 now, bool in_kernel,
                                           const struct sample_weight *weight)
{
    struct capture capture = {
        .time = now, .pid = pid, .heap = gather_own_heap(context, pid), .in_kernel = in_kernel};
    hide_from_verifier(&capture.heap, sizeof(capture.heap));
    bool is_kept = capture_own_stacks(context, &capture, weight);
    release_heap(capture.heap);
    return is_kept;
}

// The same for a task that is off the CPU, from a program that may sleep. `kind` is that of the
// plan, or HEAP_NONE without one, and must be a constant.
static __always_inline bool capture_other_task(struct task_struct *task, __u32 pid,
                                               const struct sample_weight *weight,
                                               const struct heap_plan *plan, enum heap_kind kind)
{
    __u64 now = bpf_ktime_get_ns();
    __u32 heap = kind != HEAP_NONE && plan ? gather_other_heap(task, plan, kind) : NO_PLAN;
    hide_from_verifier(&heap, sizeof(heap));
    bool is_kept = capture_task(NULL, task, true, pid, now, true, weight, heap);
    release_heap(heap);
    return is_kept;
}
