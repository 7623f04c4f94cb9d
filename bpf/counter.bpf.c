// Samples of a perf event that counts: one of the kernel's software events, or the CPU's own.
#define CAPTURE_SECTION "perf_event"
#include "event_capture.h"

// The program runs for each event, and else once for a period that the kernel keeps adjusting.
const volatile bool sees_each_event;

// Not static, so that the verifier checks what follows once.
__u64 weigh_period(__u64 period);
__noinline __u64 weigh_period(__u64 period)
{
    period *= draw_lots(thinning_order.weight, thinning_order.cause);
    return period ? period * relieve_ring() : 0;
}

// The context starts with the registers at the event.
SEC(CAPTURE_SECTION)
int sample_counter(const __u64 *context)
{
    __u32 pid = owner_of_event();
    if (pid == NOT_WANTED)
        return 0;
    __u64 events = sees_each_event ? weigh_event(pid) : weigh_period(context[CONTEXT_PERIOD]);
    if (events)
        capture_events((void *)context, pid, !mode_is_user(context[REGISTER_MODE]), events);
    return 0;
}
