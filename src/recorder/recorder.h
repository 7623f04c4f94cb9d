// Targets in, profiles out: one for each kind that the settings ask for. All kinds share the
// kernel's buffers, the table of processes, the caches and the workers.
//
// A recorder drains and names on threads of its own, so its owner may block for as long as it
// likes. Any thread may call these, except `recorder_free`.
#pragma once

#include "profile/kind.h"
#include "recorder/settings.h"
#include "recorder/stats.h"

struct recorder;
struct source;

// Sampling has begun when this returns. The settings are not used afterwards.
struct recorder *recorder_new(const struct recorder_settings *settings, struct error *error);
void recorder_free(struct recorder *recorder);
DEFINE_CLEANUP(struct recorder *, recorder_free)

// Gives the caller a profile for each of these kinds that is recorded, and NULL for the others. It
// holds all since the kind was last taken, with names, labels, times and comments. Sampling goes
// on meanwhile, so consecutive profiles have no gap.
void recorder_take_profiles(struct recorder *recorder, kind_set kinds,
                            struct profile *profiles[KIND_COUNT]);
struct profile *recorder_take_profile(struct recorder *recorder, enum profile_kind kind);
// A daemon that records memory also gets a profile of KIND_OOM for each process that the OOM killer
// ends. This gives the oldest, or NULL.
struct profile *recorder_take_last_words(struct recorder *recorder);
// Ends sampling. What was sampled until now is still there to take.
void recorder_stop(struct recorder *recorder);
// From now on, gives up on names and unwind rules that are not at hand by this monotonic time.
void recorder_set_deadline(struct recorder *recorder, uint64_t deadline);
struct recorder_stats recorder_stats(struct recorder *recorder);
// NULL if the kind is not recorded.
const struct source *recorder_source(const struct recorder *recorder, enum profile_kind kind);
