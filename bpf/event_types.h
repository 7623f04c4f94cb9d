// What the probe and off-CPU programs share with userspace.
#pragma once

#include <linux/types.h>

struct thinning_config {
    __u32 epoch_shift;             // an epoch is 2 to this power in jiffies
    __u32 kind_limit, total_limit; // events in an epoch on one CPU
    __u32 takes_turns;    // every Nth event is kept, which suits those that come at random anyway
    __u32 shuffles_turns; // with that, any one of each N, which meets no pattern among them
};

enum wait_state {
    WAIT_SLEEPING,
    WAIT_RUNNABLE,
    WAIT_THROTTLED, // it could run, but its cgroup has used up its CPU time
    WAIT_RUNNING,   // no wait, but the rest of wall time
    WAIT_STATE_COUNT,
};

// Of the kernel. It starts at 0 if its address is hidden.
struct code_range {
    __u64 start, end;
};

static inline int code_range_holds(struct code_range range, __u64 address)
{
    return range.start && address >= range.start && address < range.end;
}

struct waker_landmarks {
    struct code_range wake_up, interrupt_entries[3];
};

struct off_cpu_shared {
    struct code_range scheduler;
    __u8 has_skipped;
    __u8 must_start_over; // the next sweep drops all open waits, and captures them anew
    // About the present sweep.
    __u8 has_sweep_begun, is_starting_over, is_sweep_cut_short;
    __u8 is_renewing;      // it ends open waits that lack heap frames, and captures them anew
    __u8 is_out_of_time;   // for heap frames
    __u8 leaves_heaps_out; // in a last pass, for the threads that there was no time for
    __u32 kinds_left;      // a bit for each enum heap_kind whose threads it has passed over
    __u64 heap_time;       // that it has spent on threads with heap frames
    __u8 is_first_sweep;   // until the waits from before the recording have all been found
    __u64 started_at;
};

// Calls that may be going on at one time, in all threads and at all depths.
#define MAX_OPEN_CALLS 65536
// Bucket N holds durations from 2^N nanoseconds up to twice that.
#define LATENCY_BUCKETS 64

struct probe_config {
    __u64 slower_than; // if not 0, no stack is captured, and a note tells of each longer call
    __u32 first_tag;   // that of site 0, as the sites of all probed functions are numbered as one
    __u8 in_kernel, is_go, times_calls;
};

// In the order in which they are taken.
enum action_step {
    ACTION_END = 1 << 0, // and go on only if a call was open
    ACTION_UNLESS_OPEN = 1 << 1,
    ACTION_FORGET = 1 << 2,
    ACTION_COUNT = 1 << 3,
    ACTION_BEGIN = 1 << 4,
};

enum action_frame {
    ACTION_FRAME_SP,
    ACTION_FRAME_FP,
    ACTION_FRAME_UNKNOWN,
};

// What happens for one site at one address.
struct probe_action {
    __u32 site;
    __u32 steps;
    __u32 frame_base; // enum action_frame
    __s32 frame_offset;
    __s64 leaf_shift;
};

struct site_totals {
    __u64 calls, returns, nanoseconds;
};
