// Shares a recorder between the intervals and a few captures, each of which gets exactly its own
// stretch of time.
#pragma once

#include "recorder/recorder.h"

struct feed;
struct capture;

// ---- For the owner's thread ----

struct feed *feed_new(void);
void feed_free(struct feed *feed);
// Takes over a recorder, or NULL to record nothing. Gives the last profiles of the one before, as
// feed_take_interval() does; the counts carry on.
void feed_replace_recorder(struct feed *feed, struct recorder *recorder,
                           struct profile *last[KIND_COUNT]);
// All since the last call, and NULL for each kind that is not recorded.
void feed_take_interval(struct feed *feed, struct profile *profiles[KIND_COUNT]);
// As recorder_take_last_words().
struct profile *feed_take_last_words(struct feed *feed);
void feed_stop(struct feed *feed);

// ---- For any thread ----

// These two never wait. The first gives up on names that are not at hand by the deadline.
void feed_hurry(struct feed *feed, uint64_t deadline);
// False if there is no recorder.
bool feed_stats(struct feed *feed, struct recorder_stats *out);

// NULL if there are too many already.
struct capture *capture_begin(struct feed *feed, enum profile_kind kind);
// Frees the capture. The profile is NULL if nothing was being recorded.
struct profile *capture_end(struct feed *feed, struct capture *capture);
