// Points out the processes that may be Go's, whose heap samples userspace then reads. Go gives each
// of its threads a signal stack, and few other programs have one.
#pragma once

#include "stackless.h"

#define GO_SIGNAL_STACK_SIZE (32 * 1024)
// A C library may have started some before Go does.
#define MAX_EARLY_THREADS 16

static __always_inline void point_out(struct task_struct *task, __u32 pid, bool is_other)
{
    struct sample_record *record =
        begin_level(task, pid, SAMPLE_HAS_USER | SAMPLE_MAY_BE_GO, is_other);
    if (record)
        bpf_ringbuf_submit(record, is_other ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP);
}

static __always_inline bool may_be_go(struct task_struct *task)
{
    return task->pid == task->tgid && task->sas_ss_size && task->mm &&
           !(task->flags & (PF_KTHREAD | PF_EXITING | PF_FORKNOEXEC));
}

// Writes a byte for each, by which its reader knows when to empty the ring.
SEC("iter.s/task")
int survey_go(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    __u32 pid = task && may_be_go(task) ? target_of(task) : 0;
    if (!task || !pid)
        return 0;
    point_out(task, pid, true);
    bpf_seq_write(context->meta->seq, &pid, 1);
    return 0;
}

// A recording cannot wait for the next survey. Go starts a second thread before it runs main.
SEC("tp_btf/sched_process_fork")
int meet_go(const __u64 *arguments)
{
    struct task_struct *task = bpf_get_current_task_btf(), *child = (void *)arguments[1];
    if (child->tgid != task->tgid || task->signal->live.counter > MAX_EARLY_THREADS ||
        task->sas_ss_size != GO_SIGNAL_STACK_SIZE || !may_be_go(task))
        return 0;
    __u32 pid = current_target();
    if (pid)
        point_out(task, pid, false);
    return 0;
}
