// Samples whatever a CPU is running when its cpu-clock event fires.
#include "capture.h"

// In `interrupts`, it says that the kernel has stopped the event's timer until the next tick.
#define MAX_INTERRUPTS (~0ULL)

const volatile __u64 period_nanoseconds, tick_nanoseconds;

// The periods from one firing of a timer to the next.
__u64 stride, idle_stride;

struct stall {
    __u64 since; // when the kernel stopped the CPU's timer; 0 if it has fired since
    __u64 owed;  // nanoseconds that no sample stands for yet
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct stall);
} stalls SEC(".maps");

// The periods for which the timer stood still before this firing.
static __always_inline __u64 count_missed_periods(const void *context)
{
    __u32 key = 0;
    struct stall *stall = bpf_map_lookup_elem(&stalls, &key);
    struct perf_event *event = BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, event);
    bool is_stopped = BPF_CORE_READ(event, hw.interrupts) == MAX_INTERRUPTS;
    if (!stall || (!is_stopped && !stall->since))
        return 0;
    __u64 now = bpf_ktime_get_ns(), due = stall->since + BPF_CORE_READ(event, hw.sample_period);
    __u64 delay = stall->since && now > due ? now - due : 0;
    // Much more than a tick means that the CPU was idle in between, and its busy part is unknown.
    __u64 owed = stall->owed + (delay < tick_nanoseconds * 5 / 4 ? delay : tick_nanoseconds / 2);
    *stall = (struct stall){.since = is_stopped ? now : 0, .owed = owed % period_nanoseconds};
    return owed / period_nanoseconds;
}

static __always_inline void capture_periods(const __u64 *context, __u32 pid, __u64 periods)
{
    __u64 now = bpf_ktime_get_ns();
    struct sample_weight weight = {.values = {periods, periods * period_nanoseconds}};
    hide_from_verifier(&weight, sizeof(weight));
    capture_sample((void *)context, pid, now, !mode_is_user(context[REGISTER_MODE]), &weight);
    count_run_time(now);
}

// The context starts with the interrupted registers.
SEC("perf_event")
int sample_cpu(const __u64 *context)
{
    __u64 periods = stride + count_missed_periods(context);
    hide_from_verifier(&periods, sizeof(periods));
    __u32 pid = current_target();
    if (pid)
        capture_periods(context, pid, periods);
    return 0;
}

// The work that interrupts bring to an idle CPU, such as taking in packets. It is done in the name
// of the idle task, whose PID is 0, but on another stack than that task's own.
SEC("perf_event")
int sample_idle_cpu(const __u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 sp = context[REGISTER_SP];
    __u64 bottom = (__u64)BPF_CORE_READ(task, stack), top = bpf_task_pt_regs(task);
    if (!task->pid && (sp < bottom || sp > top))
        capture_periods(context, 0, idle_stride);
    return 0;
}
