// The moments of a call tree's samples, by thread and in time order. The tree fills it, and keeps
// its cells current.
#pragma once

#include "profile/profile.h"

#define NO_TRACK UINT32_MAX

// What the label `state` says. A sample without one is running, unless it is a probe's or an
// event's.
enum track_state {
    TRACK_RUNNING,
    TRACK_RUNNABLE,
    TRACK_THROTTLED,
    TRACK_SLEEPING,
    TRACK_CALL,
    TRACK_EVENT,
    TRACK_OTHER,
    TRACK_STATE_COUNT,
};

extern const char *const TRACK_STATE_NAMES[TRACK_STATE_COUNT];

// Strings are in the tracks' own table.
struct track_key {
    string_id host, task; // a thread has no task, and a task no tid
    uint32_t pid, tid;
};

// A thread, a goroutine or an asyncio task.
struct track {
    struct track_key key;
    string_id name, process; // the latest, as both change with an exec
    int64_t named_at;
    size_t first, count; // of its moments, once finished
};

struct track_sample {
    uint32_t cell;
    uint32_t task; // the track of the task that its thread was running, or NO_TRACK
    enum track_state state;
};

struct track_moment {
    int64_t time; // since the epoch, and from `start` once finished
    int64_t span;
    int64_t length; // the time that it stands for; 0 for an event
    int64_t amount; // in the tree's sample type
    uint32_t sample, track;
};

// Read the fields freely. A zeroed one, with a limit, is empty.
struct tracks {
    size_t max_moments; // 0 if none are wanted
    // After either of these it holds nothing, as a part would pass for the whole.
    bool lacks_times, has_too_many;
    bool has_any_times;   // even so
    int64_t untimed_end;  // of the latest profile that lacked times
    int64_t start, end;   // since the epoch
    int64_t step;         // how far off a moment's time may be, if recording had to join them
    int64_t period;       // of the timer, or 0
    bool counts_at_start; // an amount belongs to the start of its span, and not to all of it

    struct intern strings, keys;
    VEC(struct track) list;
    VEC(struct track_sample) samples;
    VEC(struct track_moment) moments;
    VEC(uint32_t)
    sources; // for the last `samples`, their indexes in the profile that is being added
};

void tracks_free(struct tracks *tracks);
// Call this for each sample that the tree keeps, and then end the profile.
void tracks_add_sample(struct tracks *tracks, size_t sample, uint32_t cell);
void tracks_end_profile(struct tracks *tracks, const struct profile *profile, int column);
void tracks_finish(struct tracks *tracks);
// A string to free: "worker (tid 4712)", or a task's own name.
char *tracks_title(const struct tracks *tracks, const struct track *track);

static inline const char *tracks_string(const struct tracks *tracks, string_id id)
{
    return intern_bytes(&tracks->strings, id);
}
