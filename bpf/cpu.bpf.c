// Samples whatever a CPU is running when its cpu-clock event fires.
#include "capture.h"

// In `interrupts`, it says that the kernel has stopped the event's timer until the next tick.
#define MAX_INTERRUPTS (~0ULL)

const volatile __u64 period_nanoseconds, tick_nanoseconds;

// The periods from one firing of a timer to the next.
__u64 stride, idle_stride;

// When the kernel stopped the CPU's timer; 0 if it has fired since.
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} stop_times SEC(".maps");

// The periods for which the timer stood still before this firing, rounded up or down by chance. It
// can stand for longer than a tick, but only while the CPU is idle.
static __always_inline __u64 count_missed_periods(const void *context)
{
    __u32 key = 0;
    __u64 *stopped_at = bpf_map_lookup_elem(&stop_times, &key);
    struct perf_event *event = BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, event);
    bool is_stopped = BPF_CORE_READ(event, hw.interrupts) == MAX_INTERRUPTS;
    if (!stopped_at || (!is_stopped && !*stopped_at))
        return 0;
    __u64 now = bpf_ktime_get_ns(), due = *stopped_at + BPF_CORE_READ(event, hw.sample_period);
    __u64 delay = *stopped_at && now > due ? now - due : 0;
    *stopped_at = is_stopped ? now : 0;
    if (delay > tick_nanoseconds)
        delay = tick_nanoseconds;
    return (delay + (bpf_get_prandom_u32() * period_nanoseconds >> 32)) / period_nanoseconds;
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
