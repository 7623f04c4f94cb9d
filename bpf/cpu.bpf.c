// Samples whatever a CPU is running when its cpu-clock event fires.
#define CAPTURE_SECTION "perf_event"
#include "capture.h"
#include "relief.h"

// In `interrupts`, it says that the kernel has stopped the event's timer until the next tick.
#define MAX_INTERRUPTS (~0ULL)

const volatile __u64 period_nanoseconds, tick_nanoseconds, sample_tag;

// The periods from one firing of a timer to the next.
__u64 stride, idle_stride;

// Until the kernel first stops a timer, no firing needs to look at its CPU's state.
bool has_stalled;

struct cpu_state {
    __u64 stalled_since; // when the kernel stopped the CPU's timer; 0 if it has fired since
    __u64 owed;          // nanoseconds that no sample stands for yet
    __u32 turn;          // goes round once for each firing that is kept
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_state);
} cpu_states SEC(".maps");

static __always_inline struct cpu_state *own_state(void)
{
    __u32 key = 0;
    return bpf_map_lookup_elem(&cpu_states, &key);
}

// The periods for which the timer stood still before this firing.
static __always_inline __u64 count_missed_periods(const void *context, __u64 now)
{
    struct perf_event *event = BPF_CORE_READ((struct bpf_perf_event_data_kern *)context, event);
    bool is_stopped = BPF_CORE_READ(event, hw.interrupts) == MAX_INTERRUPTS;
    struct cpu_state *own = is_stopped || has_stalled ? own_state() : NULL;
    if (!own || (!is_stopped && !own->stalled_since))
        return 0;
    has_stalled = true;
    __u64 since = own->stalled_since, due = since + BPF_CORE_READ(event, hw.sample_period);
    __u64 delay = since && now > due ? now - due : 0;
    // Much more than a tick means that the CPU was idle in between, and its busy part is unknown.
    __u64 owed = own->owed + (delay < tick_nanoseconds * 5 / 4 ? delay : tick_nanoseconds / 2);
    own->stalled_since = is_stopped ? now : 0;
    own->owed = owed % period_nanoseconds;
    return owed / period_nanoseconds;
}

// As draw_lots(), but it keeps every Nth firing from a random start. Each has the same chance that
// way too, and the total strays less.
static __noinline __u32 take_turns(void)
{
    __u32 weight = thinning_order.weight;
    struct cpu_state *own = weight > 1 ? own_state() : NULL;
    if (!own)
        return 1;
    __u32 before = own->turn ?: bpf_get_prandom_u32();
    own->turn = before + (1ULL << 32) / weight;
    return own->turn < before ? weight : leave_out(thinning_order.cause);
}

// The periods that a firing's sample stands for, or 0 if it is left out. Not static, so that the
// verifier checks what follows once.
__u64 weigh_firing(__u64 periods);
__noinline __u64 weigh_firing(__u64 periods)
{
    periods *= take_turns();
    return periods ? periods * relieve_ring() : 0;
}

static __always_inline void capture_periods(const __u64 *context, __u32 pid, __u64 now,
                                            __u64 periods)
{
    periods = weigh_firing(periods);
    struct sample_weight weight = {.values = {periods, periods * period_nanoseconds},
                                   .tag = sample_tag};
    bool in_kernel = !mode_is_user(context[REGISTER_MODE]);
    // A loss has been counted once, but is missing from the profile with all its weight.
    if (periods && !capture_sample((void *)context, pid, now, in_kernel, &weight))
        count_lost(weight.values[0] - 1);
}

// The context starts with the interrupted registers.
SEC(CAPTURE_SECTION)
int sample_cpu(const __u64 *context)
{
    __u64 now = bpf_ktime_get_ns(), periods = stride + count_missed_periods(context, now);
    hide_from_verifier(&periods, sizeof(periods));
    __u32 pid = current_target();
    if (pid)
        capture_periods(context, pid, now, periods);
    count_run_time(now);
    return 0;
}

// The work that interrupts bring to an idle CPU, such as taking in packets. It is done in the name
// of the idle task, whose PID is 0, but on another stack than that task's own.
SEC(CAPTURE_SECTION)
int sample_idle_cpu(const __u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 sp = context[REGISTER_SP];
    __u64 bottom = (__u64)BPF_CORE_READ(task, stack), top = bpf_task_pt_regs(task);
    if (task->pid || (sp >= bottom && sp <= top))
        return 0;
    __u64 now = bpf_ktime_get_ns();
    capture_periods(context, 0, now, idle_stride);
    count_run_time(now);
    return 0;
}
