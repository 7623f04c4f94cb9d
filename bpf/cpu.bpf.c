// Samples whatever a CPU is running when its cpu-clock event fires.
#include "capture.h"

const volatile __u64 period_nanoseconds;

// The context starts with the interrupted registers.
SEC("perf_event")
int sample_cpu(const __u64 *context)
{
    __u32 pid = current_target();
    if (!pid)
        return 0;
    __u64 now = bpf_ktime_get_ns();
    struct sample_weight weight = {.values = {1, period_nanoseconds}};
    capture_sample((void *)context, pid, now, !mode_is_user(context[REGISTER_MODE]), &weight);
    count_run_time(now);
    return 0;
}
