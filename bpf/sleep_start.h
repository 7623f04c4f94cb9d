// When a thread fell asleep, for a sleep that was passed over at its beginning. The scheduler has
// that time on a clock of its own.
#pragma once

#include "kernel_types.h"

// From the run queues' clock to profd's, or 0 if it is unknown.
__u64 scheduler_clock_offset;

static __always_inline bool has_queue_clocks(void)
{
    return bpf_core_field_exists(((struct sched_entity *)0)->cfs_rq);
}

// For the task that is leaving the CPU, whose run queue has just read its clock.
static __always_inline void compare_clocks(struct task_struct *task, __u64 now)
{
    if (has_queue_clocks())
        scheduler_clock_offset = (now - task->se.cfs_rq->rq->clock) | 1;
}

// 0 if it is unknown. The tasks' clock stands still for interrupts and a hypervisor, so the result
// is late by what those have taken from that CPU since.
static __always_inline __u64 sleep_start_of(struct task_struct *task)
{
    __u64 last_ran = task->se.exec_start;
    if (!has_queue_clocks() || !scheduler_clock_offset || !last_ran)
        return 0;
    struct rq *queue = task->se.cfs_rq->rq;
    return last_ran + (queue->clock - queue->clock_task) + scheduler_clock_offset;
}
