// What each sample of an off-CPU or wall profile comes to: its state, the frames worth showing,
// what it waited for, and whether its thread was merely idle.
#pragma once

#include "report/wait_stack.h"

// As CALL_TREE_MAX_DEPTH.
#define WAITS_MAX_DEPTH 16384

enum wait_state {
    STATE_RUNNING,
    STATE_SLEEPING,
    STATE_RUNNABLE,
    STATE_THROTTLED,
    STATE_COUNT,
};

// The values of the label PROFILE_STATE_LABEL.
extern const char *const STATE_NAMES[STATE_COUNT];

// Positions count frames from the leaf, and an inlined call is a frame. From the root, a stack is
// worth showing down to `call`, and then from `waker_end - 1` down to `waker_call`.
struct wait {
    uint32_t call;
    uint32_t waker_call, waker_end; // 0 without a waker; else its last frame is PROFILE_WAKER_FRAME
    uint8_t state;                  // enum wait_state; STATE_COUNT if it has none
    uint8_t reason;                 // enum wait_reason; only a sleep has one
    bool is_idle;                   // it slept for want of work
    int64_t time;                   // in nanoseconds; 0 if the profile only counts
};

// Whether it is one of profd's off-CPU or wall profiles.
bool profile_has_waits(const struct profile *profile);
// One for each sample of such a profile. Free the result.
struct wait *waits_of(const struct profile *profile, struct wait_frame_cache *cache);
// The set of its idle samples, as struct profile_sample. They keep their meaning when it is cut.
struct intern waits_find_idle(const struct profile *profile, struct wait_frame_cache *cache);
