// Reads the scheduler's totals of each thread when it and the recording begin and end. Wall time is
// scaled to them.
#pragma once

#include "stackless.h"
#include "thinning.h"

// An enum clocks_occasion, for the survey that is going on.
__u32 survey_occasion;

// All the time that a thread has waited for a CPU, or 0 if the kernel does not count it. A wait is
// added to `run_delay` only after the switch's tracepoint.
static __always_inline __u64 queue_time_of(struct task_struct *task)
{
    if (!bpf_core_field_exists(task->sched_info.run_delay) ||
        !bpf_core_field_exists(task->se.cfs_rq))
        return 0;
    __u64 since = task->sched_info.last_queued, now = since ? task->se.cfs_rq->rq->clock : 0;
    return task->sched_info.run_delay + (now > since ? now - since : 0);
}

// A thread that lacks a reading is not scaled, so readings give way to the notes that end waits.
static __always_inline void read_clocks(struct task_struct *task, __u32 pid, __u32 flags,
                                        enum clocks_occasion occasion, bool is_other)
{
    if (!pid || task->flags & PF_KTHREAD ||
        (!is_other && (thinning_order.weight > 1 || ring_is_crowded(6))))
        return;
    struct sample_record *record = begin_level(task, pid, flags, is_other);
    if (!record)
        return;
    record->weight.clocks = (struct thread_clocks){.cpu_time = task->se.sum_exec_runtime,
                                                   .queue_time = queue_time_of(task),
                                                   .sleeps = task->nvcsw,
                                                   .occasion = occasion,
                                                   .birth = task->start_time};
    // This may be the record by which the process is labelled.
    __u64 elder = !is_other && config.has_cgroup_v1 ? find_cgroup_elder() : 0;
    record->cgroup_elder = elder;
    record->cgroup_set = elder >> 32;
    count_run_time(record->time);
    bpf_ringbuf_submit(record, wake_flag(record));
}

// The new thread's memory is the current one's, or a copy of it.
SEC("tp_btf/sched_wakeup_new")
int read_clocks_at_birth(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    read_clocks(task, target_of(task), SAMPLE_HAS_USER, CLOCKS_AT_BIRTH, false);
    return 0;
}

// A process may be wanted only as the program that it now is.
SEC("tp_btf/sched_process_exec")
int read_clocks_at_exec(const __u64 *arguments)
{
    read_clocks((void *)arguments[0], current_target(), SAMPLE_HAS_USER, CLOCKS_AT_BIRTH, false);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int read_clocks_at_exit(const __u64 *arguments)
{
    read_clocks((void *)arguments[0], current_target(), 0, CLOCKS_AT_EXIT, false);
    return 0;
}

// Writes a byte for each thread, by which its reader knows when to empty the ring.
SEC("iter.s/task")
int survey_clocks(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    __u32 pid = task && task->mm && !(task->flags & PF_EXITING) ? target_of(task) : 0;
    if (!task || !pid)
        return 0;
    read_clocks(task, pid, is_in_exec(task) ? 0 : SAMPLE_HAS_USER, survey_occasion, true);
    bpf_seq_write(context->meta->seq, &pid, 1);
    return 0;
}
