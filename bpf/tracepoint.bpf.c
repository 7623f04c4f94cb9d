// Samples of the hits of any one tracepoint.
#define CAPTURE_SECTION "tracepoint"
#include "event_capture.h"

// Any other result would hide the event from all other users of perf on the host.
#define PASS_ON 1

const volatile bool wants_kernel_stack;

SEC(CAPTURE_SECTION)
int sample_tracepoint(void *context)
{
    __u32 pid = owner_of_event();
    __u64 events = pid == NOT_WANTED ? 0 : weigh_event(pid);
    if (events)
        capture_events(context, pid, wants_kernel_stack, events);
    return PASS_ON;
}
