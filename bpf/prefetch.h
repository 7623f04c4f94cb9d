// At a low rate, all that a sample needs has left the CPU's caches since the last one. Misses that
// come together overlap, which they cannot do with helper calls between them.
#pragma once

#include "plan_search.h"

#define TOUCH(value) ((void)*(const volatile __u8 *)&(value))

static __always_inline void prefetch_ring(void)
{
    const struct bpf_ringbuf *ring = ((struct bpf_ringbuf_map *)&samples)->rb;
    TOUCH(ring->mask);
    TOUCH(ring->consumer_pos);
    TOUCH(ring->producer_pos);
}

static __always_inline void prefetch_task(const struct task_struct *task)
{
    TOUCH(task->mm->start_code);
    TOUCH(task->mm->exec_vm);
    TOUCH(task->thread_pid->level);
    TOUCH(task->sas_ss_sp);
    TOUCH(task->comm);
    TOUCH(task->start_time);
    TOUCH(task->nsproxy->mnt_ns->ns.inum);
}

// Only worth it where most tasks are sampled.
static __always_inline void prefetch_for_sample(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 key = 0;
    const struct planned_shapes *shapes = bpf_map_lookup_elem(&planned_shapes, &key);
    const struct capture_counters *own = own_counters();
    prefetch_ring();
    prefetch_task(task);
    if (shapes && own) {
        TOUCH(shapes->bits[program_shape(task) / 64]);
        TOUCH(own->nanoseconds);
    }
}
