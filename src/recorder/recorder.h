// Targets in, profiles out. A recorder drains and names on threads of its own, so its owner may
// block for as long as it likes. Any thread may call these, except `recorder_free`.
#pragma once

#include "profile/profile.h"
#include "recorder/settings.h"
#include "recorder/stats.h"

struct recorder;
struct source;

// Sampling has begun when this returns. The settings are not used afterwards.
struct recorder *recorder_new(const struct recorder_settings *settings, struct error *error);
void recorder_free(struct recorder *recorder);
DEFINE_CLEANUP(struct recorder *, recorder_free)

// The caller's own profile of all since the last call, with names, labels, times and comments.
// Sampling goes on meanwhile, so consecutive profiles have no gap.
struct profile *recorder_take_profile(struct recorder *recorder);
// Ends sampling. What was sampled until now is still there to take.
void recorder_stop(struct recorder *recorder);
// From now on, gives up on names that are not at hand by this monotonic time.
void recorder_set_deadline(struct recorder *recorder, uint64_t deadline);
struct recorder_stats recorder_stats(struct recorder *recorder);
const struct source *recorder_source(const struct recorder *recorder);
