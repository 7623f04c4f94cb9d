// How much of a thread's wait for a CPU is the doing of its cgroup's limit. The kernel keeps a
// clock of that for each cgroup on each CPU, which is read when the wait begins and when it ends.
#pragma once

#include "event_types.h"
#include "kernel_types.h"

// Only threads that wait for a CPU hold a slot. One that loses it keeps the state that it began in.
#define THROTTLE_SLOTS 4096

struct throttle_reading {
    __u64 thread, time;
    struct cfs_rq *queue; // the thread may be on another CPU by the end
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, THROTTLE_SLOTS);
    __type(key, __u32);
    __type(value, struct throttle_reading);
} throttle_readings SEC(".maps");

static __always_inline bool kernel_throttles(void)
{
    return bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count);
}

static __always_inline bool is_throttled(struct task_struct *task)
{
    return kernel_throttles() && task->se.cfs_rq->throttle_count;
}

// It counts the limits of the cgroup's ancestors too.
static __always_inline __u64 throttled_time_of(struct cfs_rq *queue)
{
    if (bpf_core_field_exists(queue->throttled_clock_self)) {
        __u64 since = BPF_CORE_READ(queue, throttled_clock_self);
        return BPF_CORE_READ(queue, throttled_clock_self_time) +
               (since ? BPF_CORE_READ(queue, rq, clock) - since : 0);
    }
    // Before Linux 6.6 there is only the load tracker's clock, which runs slow on a slow CPU.
    __u64 time = BPF_CORE_READ(queue, throttled_clock_pelt_time);
    if (!BPF_CORE_READ(queue, throttle_count))
        return time;
    return time + BPF_CORE_READ(queue, rq, clock_pelt) - BPF_CORE_READ(queue, rq, lost_idle_time) -
           BPF_CORE_READ(queue, throttled_clock_pelt);
}

static __always_inline struct throttle_reading *throttle_reading_of(struct task_struct *task)
{
    __u32 slot = (__u32)task->pid % THROTTLE_SLOTS;
    return bpf_map_lookup_elem(&throttle_readings, &slot);
}

// For a thread that begins to wait for a CPU. Returns its state.
static __noinline enum wait_state begin_queueing(struct task_struct *task)
{
    struct throttle_reading *reading = throttle_reading_of(task);
    if (!kernel_throttles() || !reading)
        return WAIT_RUNNABLE;
    struct cfs_rq *queue = BPF_CORE_READ(task, se.cfs_rq);
    reading->thread = task->pid;
    reading->queue = queue;
    reading->time = throttled_time_of(queue);
    return BPF_CORE_READ(queue, throttle_count) ? WAIT_THROTTLED : WAIT_RUNNABLE;
}

// Returns for how long it was throttled since, or 0 if that is unknown.
static __noinline __u64 end_queueing(struct task_struct *task)
{
    struct throttle_reading *reading = throttle_reading_of(task);
    if (!kernel_throttles() || !reading || reading->thread != (__u64)task->pid)
        return 0;
    __u64 time = throttled_time_of(reading->queue);
    reading->thread = 0;
    return time > reading->time ? time - reading->time : 0;
}
