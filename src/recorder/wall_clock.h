// Makes each thread's wall time add up to the clock's. What was seen stays as it is; what is only
// estimated, from timer samples and thinned waits, is scaled to the scheduler's totals for that
// thread and state. It serves one profile, on the thread that assembles.
#pragma once

#include "event_types.h"
#include "profile/profile.h"
#include "sample_record.h"

struct wall_clock;

// As a profile_moment, whose sample may not be in the profile yet.
struct wall_moment {
    uint64_t time; // monotonic
    int64_t span, count, value;
    struct profile_sample sample;
    pid_t tid; // 0 if it is no thread's
    enum wait_state state;
};

struct wall_reading {
    uint64_t time;
    pid_t tid;
    struct thread_clocks clocks;
    struct profile_sample unsampled[WAIT_STATE_COUNT]; // for time that no sample stands for
};

// The times are monotonic.
struct wall_clock *wall_clock_new(struct profile *profile, uint64_t started_at);
// Accepts NULL.
void wall_clock_free(struct wall_clock *clock);
void wall_clock_read(struct wall_clock *clock, const struct wall_reading *reading);
// Every moment is counted, and those that belong in the profile are put there.
void wall_clock_count(struct wall_clock *clock, const struct wall_moment *moment);
void wall_clock_put(struct wall_clock *clock, const struct wall_moment *moment);
// Scales what was put. With `is_whole`, all moments were, and each thread is given the rest of its
// time.
void wall_clock_settle(struct wall_clock *clock, uint64_t stopped_at, bool is_whole);
