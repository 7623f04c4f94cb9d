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
    uint64_t goroutine;
    pid_t pid, tid; // the tid is 0 if it is no thread's
    enum wait_state state;
};

struct wall_reading {
    uint64_t time;
    pid_t tid;
    struct thread_clocks clocks;
    struct profile_sample unsampled[WAIT_STATE_COUNT]; // for time that no sample stands for
};

// Returns the index of its sample.
size_t wall_moment_add(const struct wall_moment *moment, struct profile *profile,
                       uint64_t started_at);

// The times are monotonic.
struct wall_clock *wall_clock_new(struct profile *profile, uint64_t started_at);
// Accepts NULL.
void wall_clock_free(struct wall_clock *clock);
void wall_clock_read(struct wall_clock *clock, const struct wall_reading *reading);
void wall_clock_add(struct wall_clock *clock, const struct wall_moment *moment);
// Scales the estimates, and gives each thread the rest of its time.
void wall_clock_settle(struct wall_clock *clock, uint64_t stopped_at);
