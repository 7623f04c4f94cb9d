// What the programs of `record --event` share: whose event it is, and whether it is captured.
#pragma once

#include "thinning.h"

// In place of a PID, as 0 is that of the idle task.
#define NOT_WANTED (~0U)

bool covers_idle_cpus;

static __always_inline __u32 owner_of_event(void)
{
    __u32 pid = current_target();
    return pid || (covers_idle_cpus && !(__u32)bpf_get_current_pid_tgid()) ? pid : NOT_WANTED;
}

// The events that this one's sample stands for, or 0. Not static, so that the verifier checks it
// once.
__u64 weigh_event(__u32 pid);
__noinline __u64 weigh_event(__u32 pid)
{
    struct thinning_state *own = own_thinning();
    const __u64 *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    // The stack pointer tells most callers apart, so a frequent one does not thin a rare one.
    return own ? thin_overall(own, thin_by_kind(own, registers[REGISTER_SP] + pid)) : 0;
}

// The kernel runs no program of these types while another runs on the CPU, so an event that the
// capture itself causes does not come back here.
static __always_inline void capture_events(void *context, __u32 pid, bool in_kernel, __u64 events)
{
    struct sample_weight weight = {.values = {1, events}};
    __u64 now = bpf_ktime_get_ns();
    hide_from_verifier(&weight, sizeof(weight));
    capture_sample(context, pid, now, in_kernel, &weight);
    count_run_time(now);
}
