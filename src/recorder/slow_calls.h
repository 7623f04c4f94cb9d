// Keeps the wall time that lies inside slow calls. Only its end shows that a call was slow, so all
// moments wait here for a while. It serves one profile, on the thread that assembles.
#pragma once

#include "recorder/wall_clock.h"

// Of moments, and of calls, that wait: 36 and 20 MiB. At the most stacks that are captured, that is
// 100 seconds of one CPU.
#define MAX_WAITING (512 * KIB)
// Each value of the label splits a stack into one more sample. Later calls share one.
#define MAX_NAMED_CALLS 10000

struct slow_calls;

struct slow_call {
    uint64_t start, end;
    uint64_t goroutine; // or 0 if the function is not Go's
    pid_t pid, tid;
    string_id function; // in the profile
};

// The times are monotonic.
struct slow_calls *slow_calls_new(struct profile *profile, uint64_t started_at);
// Accepts NULL.
void slow_calls_free(struct slow_calls *slow);
void slow_calls_add_moment(struct slow_calls *slow, const struct wall_moment *moment);
void slow_calls_add_call(struct slow_calls *slow, const struct slow_call *call);
// Each call's time in the profile is then its duration. A call within another is a part of that.
void slow_calls_finish(struct slow_calls *slow);
